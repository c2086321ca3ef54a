"""The form that steps are translated to: a tree of decisions over pure expressions.

| op | args | detail |
|---|---|---|
| `record`, `item`, `held` | | |
| `const` | | the value |
| `captured` | | its slot |
| `tuple`, `list` | the elements | |
| `dict` | the values | the keys |
| `named` | a namedtuple's class, then its elements | the fields |
| `operator` | one or two operands | the symbol |
| `getitem` | container, index | |
| `slice` | container, start, stop, step | |
| `unpack` | the container | its length |
| `part` | an `unpack` | the position |
| `attribute` | the owner | the name |
| `method` | the owner, then the arguments | a `Call` of a name |
| `call` | the arguments | a `Call` of a function |
| `given` | a part of the value that a combiner is given | its position |
| `json` | the text | |
| `concat` | pieces of text | |
| `guard` | the value | a `Guard` |
| `readable` | the owner of an attribute | the name |
| `unchanged` | | a slot |
"""

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

# The number of the node that stands for the record.
RECORD = 1
DISPLAYS = frozenset({"tuple", "list", "dict", "named"})
VARIABLES = frozenset({"record", "item", "held"})
GUARDS = frozenset({"guard", "readable", "unchanged"})


class Unliftable(Exception):
    """Says what a function does that cannot be lifted."""

    # The user's file and line.
    place: tuple[str, int] | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    # Unique along one path through the tree. A path has its own copies of the nodes above it.
    number: int
    op: str
    args: tuple["Node", ...] = ()
    detail: Any = None

    def is_like(self, other: "Node") -> bool:
        """Whether two expressions are the same, even on different paths."""
        pending, seen = [(self, other)], set()
        while pending:
            a, b = pair = pending.pop()
            if pair not in seen:
                seen.add(pair)
                if (a.op, repr(a.detail), len(a.args)) != (b.op, repr(b.detail), len(b.args)):
                    return False
                pending += zip(a.args, b.args, strict=True)
        return True

    def walk(self) -> Iterator["Node"]:
        """This node and all that it is computed from."""
        pending, seen = [self], {self}
        while pending:
            yield (node := pending.pop())
            pending += (fresh := [arg for arg in dict.fromkeys(node.args) if arg not in seen])
            seen.update(fresh)


class Call(NamedTuple):
    target: Any
    # The names of the last arguments.
    keywords: tuple[str, ...] = ()


class Guard(enum.Enum):
    PLAIN = "plain through and through"
    CONTAINER = "a built-in container, or else plain"
    IMMUTABLE = "left as it is by an operator such as +="
    SEARCHABLE = "a dict, a set or text, or else plain"
    TEXT = "a str"


class Enter(NamedTuple):
    """The record reaches a step."""

    step: int


class Each(NamedTuple):
    """What follows is done for each item. `step` is the next one, and gets `key` with the item."""

    items: Node
    item: Node
    key: Node | None
    step: int


class Branch(NamedTuple):
    condition: Node
    yes: "Block"
    no: "Block"


class Combine(NamedTuple):
    """Goes on with `first` if the table lacks the key, and else with `later`, which has `held`."""

    key: Node
    held: Node
    first: "Block"
    later: "Block"


class Result(NamedTuple):
    """The record that comes out or, below a `Combine`, the value to store."""

    value: Node


class Stop(enum.Enum):
    DROP = "the record is filtered out"
    RAISE = "the function raises"


Statement = Node | Enter | Each
Ending = Branch | Combine | Result | Stop


class Block(NamedTuple):
    """Its nodes are evaluated in order even if nothing uses them, since they may raise."""

    statements: tuple[Statement, ...]
    ending: Ending

    def blocks(self) -> Iterator["Block"]:
        yield self
        if isinstance(self.ending, Branch | Combine):
            for block in self.ending[-2:]:
                yield from block.blocks()

    def roots(self) -> Iterator[Node]:
        """The nodes whose values the tree itself uses."""
        for block in self.blocks():
            for part in (*block.statements, block.ending):
                if isinstance(part, Each | Branch | Combine | Result):
                    yield from (field for field in part if isinstance(field, Node))

    def evaluated(self) -> Iterator[Node]:
        for block in self.blocks():
            yield from (node for node in block.statements if isinstance(node, Node))
