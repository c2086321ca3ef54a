"""Decodes only the JSON fields that a tree reads, and accepts nothing that `json.loads` rejects."""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dstreams.lifting.backends.python.expressions import Constants
from dstreams.lifting.ir import Block, Call, Node

# A shorter text can neither nest too deeply for `json.loads`, nor have too long a number.
_SHORT_TEXT = 640
MISSING = object()

_UNFIT_NAME = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')
_DIGITS = re.compile(r"\d{8}")


@dataclass
class Shape:
    """How a JSON value is used."""

    fields: dict[str, "Shape"] = field(default_factory=dict)
    # Whether anything is done with it other than reading a field.
    is_used_whole: bool = False
    # The class that stands in for its dict, unless it is decoded whole.
    struct: Any = None

    def attribute(self, name: str) -> str:
        return f"f{list(self.fields).index(name)}"


class JsonUses:
    def __init__(self, tree: Block) -> None:
        # Paths may use one number for different documents, which then share a shape.
        self._documents: dict[int, Shape] = {}
        seen: set[Node] = set()
        for root in tree.roots():
            self._use_whole(root)
        pending = [*tree.roots(), *tree.evaluated()]
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += node.args
                self._note(node)
        for shape in self._documents.values():
            _define_structs(shape)

    def lines(self, node: Node, name: str, args: list[str], constants: Constants) -> list[str]:
        """The lines that give a node's value to `name`, if it decodes or reads a struct."""
        if node.op == "json":
            short, other = map(constants.name, _decoders(self._documents[node.number]))
            kind = "line_type" if node.args[0].op == "record" else "str"
            is_short = f"type({args[0]}) is {kind} and len({args[0]}) <= {_SHORT_TEXT}"
            return [f"{name} = {short}({args[0]}) if {is_short} else {other}({args[0]})"]
        if (key := _field_sought_by(node)) is not None and (owner := self._struct(node.args[1])):
            return [f"{name} = {args[1]}.{owner.attribute(key)} is not missing"]
        if (key := _field_read_by(node)) is None or not (owner := self._struct(node.args[0])):
            return []
        if node.op == "getitem":
            otherwise = "raise Unsure"
        elif (inner := self._struct(node)) and args[2:] and node.args[2].op == "dict":
            otherwise = f"{name} = {constants.name(inner.struct())}"
        else:
            otherwise = f"{name} = {args[2] if args[2:] else None}"
        return [f"{name} = {args[0]}.{owner.attribute(key)}", f"if {name} is missing: {otherwise}"]

    def _shape(self, node: Node) -> Shape | None:
        if node.op == "json":
            return self._documents.setdefault(node.number, Shape())
        name = _field_read_by(node)
        owner = None if name is None else self._shape(node.args[0])
        return owner.fields.setdefault(name, Shape()) if owner and name is not None else None

    def _struct(self, node: Node) -> Shape | None:
        """The shape, if the node's value is a struct."""
        shape = self._shape(node)
        return shape if shape and shape.struct else None

    def _note(self, node: Node) -> None:
        used = list(node.args)
        if self._shape(node) and node.op != "json":
            del used[0]
            if used[1:] and not _is_empty_default(used[1]):
                self._use_whole(node)
        elif node.op == "operator" and node.detail == "is":
            del used[0]
        elif (name := _field_sought_by(node)) is not None:
            self._documents.setdefault(used.pop().number, Shape()).fields.setdefault(name, Shape())
        for argument in used:
            self._use_whole(argument)

    def _use_whole(self, node: Node) -> None:
        if shape := self._shape(node):
            shape.is_used_whole = True


def is_only_decoded(tree: Block) -> bool:
    """Whether the tree does nothing with a record but give it to `json.loads`."""
    nodes = {node for root in (*tree.roots(), *tree.evaluated()) for node in root.walk()}
    users = {node.op for node in nodes if any(arg.op == "record" for arg in node.args)}
    return users == {"json"} and all(root.op != "record" for root in tree.roots())


def _field_read_by(node: Node) -> str | None:
    is_read = node.op == "getitem" or (node.op == "method" and node.detail == Call("get"))
    return _field_name(node.args[1]) if is_read and len(node.args) in (2, 3) else None


def _field_sought_by(node: Node) -> str | None:
    """The name in `name in document`. Deeper down, that is as likely to search a text."""
    is_search = node.op == "operator" and node.detail == "in" and node.args[1].op == "json"
    return _field_name(node.args[0]) if is_search else None


def _is_empty_default(node: Node) -> bool:
    return (node.op == "dict" and not node.args) or (node.op == "const" and node.detail is None)


def _field_name(node: Node) -> str | None:
    is_name = node.op == "const" and type(node.detail) is str
    return node.detail if is_name and not _UNFIT_NAME.search(node.detail) else None


def _define_structs(shape: Shape) -> Any:
    """Return the type to decode the value as."""
    import msgspec

    if shape.is_used_whole or not shape.fields:
        return Any
    fields = []
    for name, inner in shape.fields.items():
        kind = _define_structs(inner)
        fields.append((shape.attribute(name), kind if kind is Any else kind | None, MISSING))
    names = {shape.attribute(name): name for name in shape.fields}
    shape.struct = msgspec.defstruct("Fields", fields, rename=names, gc=False)
    return shape.struct


def _decoders(shape: Shape) -> tuple[Callable[[str], Any], Callable[[Any], Any]]:
    """One for a str of at most `_SHORT_TEXT` characters, and one for anything."""
    import msgspec

    decode = msgspec.json.Decoder(shape.struct or Any).decode

    def decode_any(text: Any) -> Any:
        if type(text) is bytes:
            # Other encodings that `json.loads` detects are not JSON when read as UTF-8.
            text = text.decode()
        if type(text) is not str:
            raise TypeError
        if len(text) > _SHORT_TEXT and _may_pass_a_limit(text):
            return msgspec.convert(json.JSONDecoder().decode(text), shape.struct or Any)
        return decode(text)

    return decode, decode_any


def _may_pass_a_limit(text: str) -> bool:
    """msgspec skips a field that has too many digits for `json.loads`, or a few levels too many."""
    if text.count("[") + text.count("{") > _SHORT_TEXT // 2:
        return True
    digits = sys.get_int_max_str_digits()
    return 0 < digits < len(text) and bool(_DIGITS.search(text[:: digits // 8]))
