"""Recognises combiners that take sums, least or greatest values, alone or in a tuple."""

from typing import Any, NamedTuple

from dstreams.lifting import ir
from dstreams.lifting.ir import Expr, Guard

_PICKS = {"<": "min", "<=": "min", ">": "max", ">=": "max"}
_OPPOSITE = {"min": "max", "max": "min"}


class Fold(NamedTuple):
    """One part of a key's value."""

    # sum, min, max, first or last.
    kind: str
    # What each record contributes.
    term: Expr
    # What a new key starts from, or None if it starts from its first term.
    start: Expr | None = None
    # Whether a tie may go another way than with `min(held, term)`. Only floats can tell.
    breaks_ties_otherwise: bool = False


class Folds(NamedTuple):
    parts: list[Fold]
    is_tuple: bool
    # What the combiner evaluates from the record alone, for a new key and for a known one.
    first_checks: list[Expr]
    later_checks: list[Expr]


def folds_of(combine: ir.Combine) -> Folds | None:
    first, later = combine.first, combine.later
    if not isinstance(first.ending, ir.Result):
        return None
    initial = first.ending.value
    if isinstance(later.ending, ir.Result):
        result = later.ending.value
        is_tuple = isinstance(result, ir.MakeTuple)
        if is_tuple and (
            not isinstance(initial, ir.MakeTuple) or len(initial.args) != len(result.args)
        ):
            return None
        results = result.args if is_tuple else (result,)
        initials = initial.args if is_tuple else (initial,)
        places = range(len(results)) if is_tuple else [None]
        parts = list(map(_fold, results, initials, places))
    elif isinstance(later.ending, ir.Branch):
        is_tuple, results = False, (later.ending.condition,)
        parts = [_choice(later.ending, initial)]
    else:
        return None
    count = len(parts) if is_tuple else 0
    understood = [fold for fold in parts if fold]
    on_held = [node for node in later.own_nodes() if _uses(node, ir.Held)]
    if len(understood) < len(parts) or not all(n in results or _reads(n, count) for n in on_held):
        return None
    later_checks = [node for node in later.own_nodes() if node not in on_held]
    return Folds(understood, is_tuple, first.own_nodes(), later_checks)


def _fold(result: Expr, initial: Expr, place: int | None) -> Fold | None:
    if _is_held(result, place):
        return Fold("first", initial) if isinstance(initial, ir.Const | ir.Term) else None
    kind = _kind(result)
    if kind is None:
        return (
            Fold("last", result)
            if not _uses(result, ir.Held) and ir.are_alike(result, initial)
            else None
        )
    is_swapped = _is_held(result.args[1], place)
    held, term = result.args[::-1] if is_swapped else result.args
    if not _is_held(held, place) or _uses(term, ir.Held):
        return None
    fold = Fold(kind, term, None, is_swapped and kind != "sum")
    if ir.are_alike(term, initial):
        return fold
    if _kind(initial) == kind:
        start, first_term = initial.args[::-1] if is_swapped else initial.args
        if ir.are_alike(term, first_term) and not _uses(start, ir.Variable):
            return fold._replace(start=start)
    return None


def _choice(branch: ir.Branch, initial: Expr) -> Fold | None:
    """As in `a if a > b else b`."""
    test, ways = branch.condition, (branch.yes, branch.no)
    chosen = [w.ending.value for w in ways if isinstance(w.ending, ir.Result) and not w.statements]
    if not isinstance(test, ir.BinaryOp) or test.symbol not in _PICKS or len(chosen) != 2:
        return None
    compared, numbers = [arg.number for arg in test.args], [node.number for node in chosen]
    terms = [arg for arg in test.args if not isinstance(arg, ir.Held)]
    if (
        len(terms) != 1
        or sorted(compared) != sorted(numbers)
        or not ir.are_alike(terms[0], initial)
    ):
        return None
    kind = _PICKS[test.symbol]
    return Fold(kind if compared == numbers else _OPPOSITE[kind], terms[0], None, True)


def _kind(node: Expr) -> str | None:
    match node:
        case ir.BinaryOp("+"):
            return "sum"
        case ir.Call(function, [_, _], []) if function in (min, max):
            return str(function.__name__)
    return None


def _is_held(node: Expr, place: int | None) -> bool:
    return isinstance(node, ir.Held) if place is None else _place(node) == place


def _place(node: Expr) -> int | None:
    """Which part of the held tuple a node is."""
    match node:
        case ir.Unpacked(ir.Unpack(ir.Held()), place) | ir.GetItem(ir.Held(), ir.Const(place)) if (
            type(place) is int
        ):
            return place
    return None


def _reads(node: Expr, count: int) -> bool:
    """Whether a node cannot fail on a held tuple of `count` scalars, or on one scalar."""
    if isinstance(node, ir.CheckType):
        return node.guard is not Guard.TEXT
    if isinstance(node, ir.Unpack):
        return isinstance(node.owner, ir.Held) and node.count == count > 0
    return _place(node) in range(count)


def _uses(node: Expr, kind: Any) -> bool:
    return any(isinstance(part, kind) for part in ir.walk(node))
