"""Recognises combiners that take sums, least or greatest values, alone or in a tuple."""

from typing import NamedTuple

from dstreams.lifting.ir import (
    GUARDS,
    VARIABLES,
    Block,
    Branch,
    Call,
    Combine,
    Node,
    Result,
)

_PICKS = {"<": "min", "<=": "min", ">": "max", ">=": "max"}
_OPPOSITE = {"min": "max", "max": "min"}


class Fold(NamedTuple):
    """One part of a key's value."""

    # sum, min, max, first or last.
    kind: str
    # What each record contributes.
    term: Node
    # What a new key starts from, or None if it starts from its first term.
    start: Node | None = None
    # Whether a tie may go another way than with `min(held, term)`. Only floats can tell.
    breaks_ties_otherwise: bool = False


class Folds(NamedTuple):
    parts: list[Fold]
    is_tuple: bool
    # What the combiner evaluates from the record alone, for a new key and for a known one.
    first_checks: list[Node]
    later_checks: list[Node]


def folds_of(combine: Combine) -> Folds | None:
    first, later = combine.first, combine.later
    if not isinstance(first.ending, Result):
        return None
    initial = first.ending.value
    if isinstance(later.ending, Result):
        result = later.ending.value
        is_tuple = result.op == "tuple"
        if is_tuple and (initial.op != "tuple" or len(initial.args) != len(result.args)):
            return None
        results = result.args if is_tuple else (result,)
        initials = initial.args if is_tuple else (initial,)
        places = range(len(results)) if is_tuple else [None]
        parts = list(map(_fold, results, initials, places))
    elif isinstance(later.ending, Branch):
        is_tuple, results, parts = (
            False,
            (later.ending.condition,),
            [_choice(later.ending, initial)],
        )
    else:
        return None
    count = len(parts) if is_tuple else 0
    understood = [fold for fold in parts if fold]
    on_held = [node for node in _nodes(later) if _uses(node, "held")]
    if len(understood) < len(parts) or not all(n in results or _reads(n, count) for n in on_held):
        return None
    later_checks = [node for node in _nodes(later) if node not in on_held]
    return Folds(understood, is_tuple, _nodes(first), later_checks)


def _fold(result: Node, initial: Node, place: int | None) -> Fold | None:
    if _is_held(result, place):
        return Fold("first", initial) if initial.op in ("const", "given") else None
    kind = _kind(result)
    if kind is None:
        return (
            Fold("last", result) if not _uses(result, "held") and result.is_like(initial) else None
        )
    is_swapped = _is_held(result.args[1], place)
    held, term = result.args[::-1] if is_swapped else result.args
    if not _is_held(held, place) or _uses(term, "held"):
        return None
    fold = Fold(kind, term, None, is_swapped and kind != "sum")
    if term.is_like(initial):
        return fold
    if _kind(initial) == kind:
        start, first_term = initial.args[::-1] if is_swapped else initial.args
        if term.is_like(first_term) and not _uses(start, *VARIABLES):
            return fold._replace(start=start)
    return None


def _choice(branch: Branch, initial: Node) -> Fold | None:
    """As in `a if a > b else b`."""
    test, ways = branch.condition, (branch.yes, branch.no)
    chosen = [w.ending.value for w in ways if isinstance(w.ending, Result) and not w.statements]
    if test.op != "operator" or test.detail not in _PICKS or len(chosen) != 2:
        return None
    compared, numbers = [arg.number for arg in test.args], [node.number for node in chosen]
    terms = [arg for arg in test.args if arg.op != "held"]
    if len(terms) != 1 or sorted(compared) != sorted(numbers) or not terms[0].is_like(initial):
        return None
    kind = _PICKS[test.detail]
    return Fold(kind if compared == numbers else _OPPOSITE[kind], terms[0], None, True)


def _kind(node: Node) -> str | None:
    if len(node.args) == 2 and node.op == "operator" and node.detail == "+":
        return "sum"
    is_pick = len(node.args) == 2 and node.op == "call" and node.detail in (Call(min), Call(max))
    return node.detail.target.__name__ if is_pick else None


def _is_held(node: Node, place: int | None) -> bool:
    return node.op == "held" if place is None else _place(node) == place


def _place(node: Node) -> int | None:
    """Which part of the held tuple a node is."""
    if node.op == "part" and node.args[0].args[0].op == "held":
        return int(node.detail)
    is_item = node.op == "getitem" and node.args[0].op == "held" and node.args[1].op == "const"
    return node.args[1].detail if is_item and type(node.args[1].detail) is int else None


def _reads(node: Node, count: int) -> bool:
    """Whether a node cannot fail on a held tuple of `count` scalars, or on one scalar."""
    if node.op in GUARDS:
        return node.op == "guard" and node.detail.name != "TEXT"
    if node.op == "unpack":
        return node.args[0].op == "held" and node.detail == count > 0
    return _place(node) in range(count)


def _uses(node: Node, *variables: str) -> bool:
    return any(part.op in variables for part in node.walk())


def _nodes(block: Block) -> list[Node]:
    return [statement for statement in block.statements if isinstance(statement, Node)]
