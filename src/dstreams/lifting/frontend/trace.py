"""One path through the steps: builds its nodes, guards their operands, folds what is known."""

from collections.abc import Callable, Iterator, Sequence
from keyword import iskeyword
from typing import Any

from dstreams.lifting.frontend import captures
from dstreams.lifting.frontend.captures import Captures, Found, Lookup
from dstreams.lifting.ir import (
    DISPLAYS,
    Call,
    Each,
    Ending,
    Guard,
    Node,
    Statement,
    Stop,
    Unliftable,
)
from dstreams.lifting.plain import (
    CONTAINERS,
    SEARCHABLE,
    is_constant,
    is_plain,
    is_small_and_plain,
)
from dstreams.lifting.vocabulary import METHODS, REPEATABLE_METHODS, SPLITS

_MOST_NODES = 1500


class PathEnds(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Undecided(Exception):
    """The path forks. `join` makes an ending of the two ways, or is None if one is a handler."""

    def __init__(self, join: Callable[..., Ending] | None) -> None:
        self.join = join


class Slots:
    """The captured values of the steps that are being translated. All paths share them."""

    def __init__(self, steps: Sequence[Any]) -> None:
        self.captures = Captures()
        self.found: list[Found] = []
        self.names: list[str] = []
        self._steps = steps
        self._slot_of: dict[Lookup, int] = {}

    def find(self, lookup: Lookup, name: str) -> int:
        if lookup not in self._slot_of:
            self.found.append(captures.follow(lookup, self._steps, self.found))
            self._slot_of[lookup] = slot = len(self.found) - 1
            self.names.append(name)
            self.captures.lookups.append(lookup)
            self.captures.assume(slot, captures.signature, self.found[slot].value)
        return self._slot_of[lookup]


class Trace:
    def __init__(self, slots: Slots, decisions: Sequence[bool]) -> None:
        self.statements: list[Statement] = []
        # How many calls of Python functions this path does without.
        self.calls = 0
        self._slots = slots
        self._decisions: Iterator[bool] = iter(decisions)
        self._count = 0
        self._plain: set[int] = set()
        self._truths: dict[int, bool] = {}
        self._shared: dict[Any, Node] = {}
        # For a split that repeats an earlier one, that one. It will do for reading.
        self._originals: dict[int, Node] = {}

    def node(self, op: str, *args: Node, detail: Any = None, plain: bool = False) -> Node:
        """A node that is evaluated only if something uses it."""
        self._count += 1
        if self._count > _MOST_NODES:
            raise Unliftable("makes the stage too long")
        if plain:
            self._plain.add(self._count)
        return Node(self._count, op, args, detail)

    def evaluate(self, op: str, *args: Node, detail: Any = None, plain: bool = True) -> Node:
        self.statements.append(node := self.node(op, *args, detail=detail, plain=plain))
        return node

    def begin_loop(self, each: Each) -> None:
        self.statements.append(each)
        # Later steps run between the items, and may change what has been read so far.
        self._shared.clear()

    def fork(self, join: Callable[..., Ending] | None) -> bool:
        decision = next(self._decisions, None)
        if decision is None:
            raise Undecided(join)
        return decision

    def const(self, value: Any) -> Node:
        if type(value) is tuple and len(value) <= 16:
            return self.node("tuple", *map(self.const, value))
        return self.node("const", detail=value, plain=True)

    def capture(self, owner: Node | None, find: Any, key: Any, name: str) -> Node:
        slot = self._slots.find(Lookup(owner.detail if owner else None, find, key), name)
        found = self._slots.found[slot]
        if found is captures.MISSING:
            raise Unliftable(
                f"uses `{name}`, which is not a variable or an attribute of the object itself"
            )
        if found.holder is not None and captures.may_change(find, found):
            self._once("unchanged", detail=slot)
        return self._shared.setdefault(slot, self.node("captured", detail=slot))

    def value_of(self, captured: Node) -> Any:
        return self._slots.found[captured.detail].value

    def name_of(self, captured: Node) -> str:
        return self._slots.names[int(captured.detail)]

    def assume(self, captured: Node, observe: Callable[[Any], Any]) -> Any:
        return self._slots.captures.assume(captured.detail, observe, self.value_of(captured))

    def is_plain(self, node: Node) -> bool:
        if node.op == "captured":
            return bool(self.assume(node, is_constant))
        if node.op in ("tuple", "list", "dict"):
            return all(map(self.is_plain, node.args))
        return node.number in self._plain

    def plain(self, node: Node) -> Node:
        """The node, after making sure that it is plain."""
        if node.op in ("tuple", "list", "dict"):
            for element in node.args:
                self.plain(element)
        elif not self.is_plain(node):
            if node.op == "captured" and not self.assume(node, is_small_and_plain):
                raise self._foreign(node)
            self.guard(node, Guard.PLAIN)
        return node

    def container(self, node: Node) -> Node:
        """The node, after making sure that its length, truth and items can be read."""
        if node.op not in DISPLAYS and not self.is_plain(node):
            if node.op != "captured":
                self.guard(node, Guard.CONTAINER)
            elif type(self.value_of(node)) not in CONTAINERS:
                raise self._foreign(node)
        return self._originals.get(node.number, node)

    def guard(self, node: Node, guard: Guard) -> None:
        self._once("guard", node, detail=guard)
        if guard not in (Guard.CONTAINER, Guard.SEARCHABLE):
            self._plain.add(node.number)

    def truth(self, node: Node, join: Callable[..., Ending]) -> bool:
        """Whether the node is true on this path. `join` is given the condition and both ways."""
        if node.op == "const":
            return bool(node.detail)
        if node.op in DISPLAYS:
            return bool(node.args)
        if node.op == "operator" and node.detail == "not":
            return not self.truth(node.args[0], join)
        if node.op == "call" and node.detail == Call(bool) and len(node.args) == 1:
            return self.truth(node.args[0], join)
        if node.number not in self._truths:
            condition = self.container(node)
            self._truths[node.number] = self.fork(lambda yes, no: join(condition, yes, no))
        return self._truths[node.number]

    def unary(self, symbol: str, operand: Node) -> Node:
        if symbol != "not":
            return self.evaluate("operator", self.plain(operand), detail=symbol)
        if operand.op == "const":
            return self.const(not operand.detail)
        return self.node("operator", self.container(operand), detail=symbol, plain=True)

    def binary(self, symbol: str, left: Node, right: Node) -> Node:
        if symbol == "is":
            return self._identity(left, right)
        if symbol == "in":
            return self._membership(self._pinned(left), right)
        if symbol in ("==", "!=") and left.op in DISPLAYS and _is_const(right, None):
            return self.const(symbol == "!=")
        return self.evaluate("operator", self.plain(left), self.plain(right), detail=symbol)

    def in_place(self, symbol: str, left: Node, right: Node) -> Node:
        if {left.op, right.op} & {"list", "dict"}:
            raise Unliftable(f"changes a value in place with `{symbol}=`")
        if left.op != "const":
            self.guard(left, Guard.IMMUTABLE)
        return self.binary(symbol, left, right)

    def getitem(self, owner: Node, index: Node) -> Node:
        index = self._pinned(index)
        if owner.op in DISPLAYS and index.op == "const":
            try:
                chosen: Node = _elements(owner)[index.detail]
            except (LookupError, TypeError):
                raise PathEnds(Stop.RAISE) from None
            return chosen
        owner, index = self.container(owner), self.plain(index)
        return self._once("getitem", owner, index, plain=self.is_plain(owner))

    def slice(self, owner: Node, *bounds: Node) -> Node:
        bounds = (*bounds, self.const(None))[:3]
        is_known = all(b.op == "const" and type(b.detail) in (int, type(None)) for b in bounds)
        if owner.op in ("tuple", "list") and is_known and bounds[2].detail != 0:
            return self.node(owner.op, *owner.args[slice(*(bound.detail for bound in bounds))])
        owner = self.container(owner)
        return self.evaluate("slice", owner, *map(self.plain, bounds), plain=self.is_plain(owner))

    def unpack(self, owner: Node, count: int) -> list[Node]:
        if owner.op in DISPLAYS and owner.op != "dict":
            if len(elements := _elements(owner)) != count:
                raise PathEnds(Stop.RAISE)
            return list(elements)
        whole = self.evaluate("unpack", self.container(owner), detail=count)
        return [
            self.node("part", whole, detail=i, plain=self.is_plain(owner)) for i in range(count)
        ]

    def attribute(self, owner: Node, name: str) -> Node:
        check_names(name)
        if owner.op == "named" and name in owner.detail:
            return owner.args[1 + int(owner.detail.index(name))]
        if owner.op == "captured" and not self.is_data(owner):
            return self.capture(owner, captures.of_attribute, name, f"{self.name_of(owner)}.{name}")
        if not self.is_plain(owner):
            self._once("readable", owner, detail=name)
        # An attribute of plain data may be one of its methods.
        return self.evaluate("attribute", owner, detail=name, plain=False)

    def is_data(self, captured: Node) -> bool:
        value = self.value_of(captured)
        is_container = type(value) in CONTAINERS or type(value) in SEARCHABLE
        return not captures.is_code(value) and (is_container or self.is_plain(captured))

    def given(self, value: Node, position: int | None = None) -> Node:
        """A combiner's value, with parts that cannot be taken for one another or for constants."""
        if value.op == "tuple" and position is None:
            return self.node("tuple", *map(self.given, value.args, range(len(value.args))))
        if value.op in DISPLAYS:
            return value
        return self.node("given", value, detail=position, plain=self.is_plain(value))

    def method(self, owner: Node, call: Call, *arguments: Node) -> Node:
        name = call.target
        if name not in METHODS:
            raise Unliftable(f"calls `.{name}()`, which is not known to be pure")
        if name == "get" and len(arguments) in (1, 2) and not call.keywords:
            return self._get(owner, self._pinned(arguments[0]), *arguments[1:])
        if name == "keys" and not (arguments or self.is_plain(owner)):
            return self.evaluate("method", self._mapping(owner), detail=call, plain=False)
        args = (self.plain(owner), *map(self.plain, arguments))
        if name in REPEATABLE_METHODS:
            return self._once("method", *args, detail=call)
        if name not in SPLITS:
            return self.evaluate("method", *args, detail=call)
        # Each split makes a list of its own, which is only needed if it is passed on.
        original = self._shared.get(_key("method", args, call))
        if original is None:
            return self._once("method", *args, detail=call)
        repeat = self.node("method", *args, detail=call, plain=True)
        self._originals[repeat.number] = original
        return repeat

    def length(self, owner: Node) -> Node:
        if owner.op in DISPLAYS:
            return self.const(len(_elements(owner)))
        return self.evaluate("call", self.container(owner), detail=Call(len))

    def _get(self, owner: Node, key: Node, *default: Node) -> Node:
        if owner.op == "dict" and key.op == "const":
            found: Node = _elements(owner).get(key.detail, *default) or self.const(None)
            return found
        args = self._mapping(owner), self.plain(key), *default
        is_plain = all(map(self.is_plain, args))
        return self.evaluate("method", *args, detail=Call("get"), plain=is_plain)

    def _identity(self, left: Node, right: Node) -> Node:
        value, fixed = (right, left) if _is_const(left, None, True, False) else (left, right)
        if not _is_const(fixed, None, True, False):
            raise Unliftable("uses `is` on something other than None, True and False")
        if value.op == "const" or value.op in DISPLAYS:
            return self.const(value.op == "const" and value.detail is fixed.detail)
        key = _key("is", (value, fixed), None)
        return self._shared.setdefault(
            key, self.node("operator", value, fixed, detail="is", plain=True)
        )

    def _membership(self, item: Node, owner: Node) -> Node:
        if owner.op == "dict" and item.op == "const":
            return self.const(item.detail in owner.detail)
        # A sequence compares the item with each of its own. Only a captured one is checked once.
        if owner.op in DISPLAYS:
            self.plain(owner)
        elif owner.op != "captured":
            if not self.is_plain(owner):
                self.guard(owner, Guard.SEARCHABLE)
        elif type(self.value_of(owner)) not in SEARCHABLE and not self.assume(owner, is_plain):
            raise self._foreign(owner)
        searched = self._originals.get(owner.number, owner)
        return self.evaluate("operator", self.plain(item), searched, detail="in")

    def _mapping(self, owner: Node) -> Node:
        """Like `container`, for methods that do not fill a defaultdict."""
        is_known = owner.op == "captured" and type(self.value_of(owner)) in SEARCHABLE
        return owner if is_known else self.container(owner)

    def _pinned(self, node: Node) -> Node:
        """A short captured text as a constant, since it may name a field."""
        is_text = node.op == "captured" and type(self.value_of(node)) is str
        return self.const(self.assume(node, str)) if is_text else node

    def _once(self, op: str, *args: Node, detail: Any = None, plain: bool = True) -> Node:
        key = _key(op, args, detail)
        if key not in self._shared:
            self._shared[key] = self.evaluate(op, *args, detail=detail, plain=plain)
        return self._shared[key]

    def _foreign(self, captured: Node) -> Unliftable:
        kind = type(self.value_of(captured)).__name__
        return Unliftable(
            f"computes with the {kind} `{self.name_of(captured)}` in a way that is not lifted"
        )


def check_names(*names: str) -> None:
    """Names that come from `attrgetter` or `partial` may be any text, and these become code."""
    for name in names:
        if not (name.isascii() and name.isidentifier()) or iskeyword(name):
            raise Unliftable(f"uses the name {name!r}")


def _key(op: str, args: Sequence[Node], detail: Any) -> Any:
    return op, detail, *(repr(arg.detail) if arg.op == "const" else arg.number for arg in args)


def _is_const(node: Node, *values: Any) -> bool:
    return node.op == "const" and any(node.detail is value for value in values)


def _elements(display: Node) -> Any:
    if display.op == "dict":
        return dict(zip(display.detail, display.args, strict=True))
    return display.args[display.op == "named" :]
