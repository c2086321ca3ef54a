"""What each node means, as Python source."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from dstreams.lifting.ir import Node


class Constants:
    """Values get into generated code by name only, so that no user's text becomes code."""

    def __init__(self, **named: Any) -> None:
        self.values = named
        self._names: dict[int, str] = {}

    def name(self, value: Any) -> str:
        name = self._names.setdefault(id(value), f"k{len(self._names)}")
        self.values[name] = value
        return name


def source_of(node: Node, args: Sequence[str], constants: Constants) -> str:
    """`args` are the variables that hold the node's arguments."""
    match node.op:
        case "tuple":
            return _tuple(args)
        case "list":
            return f"[{', '.join(args)}]"
        case "dict":
            keys = map(constants.name, node.detail)
            return "{" + ", ".join(map("{}: {}".format, keys, args)) + "}"
        case "named":
            return f"{constants.name(tuple.__new__)}({args[0]}, {_tuple(args[1:])})"
        case "operator":
            return f" {node.detail} ".join(args if args[1:] else ["", *args]).strip()
        case "getitem":
            return f"{args[0]}[{args[1]}]"
        case "slice":
            return f"{args[0]}[{':'.join(args[1:])}]"
        case "attribute":
            return f"{args[0]}.{node.detail}"
        case "method":
            return f"{args[0]}.{node.detail.target}({_arguments(node, args[1:])})"
        case "call":
            return f"{constants.name(node.detail.target)}({_arguments(node, args)})"
        case "concat":
            return "f'" + "".join(map("{{{}}}".format, args)) + "'"
    raise ValueError(f"A node of kind {node.op} is not an expression.")


def function_of(node: Node) -> Callable[..., Any]:
    """Computes the node's value from those of its arguments."""
    constants, args = Constants(), [f"a{index}" for index in range(len(node.args))]
    source = f"lambda {', '.join(args)}: {source_of(node, args, constants)}"
    function: Callable[..., Any] = eval(source, constants.values)
    return function


def _tuple(args: Sequence[str]) -> str:
    return f"({''.join(arg + ', ' for arg in args)})"


def _arguments(call: Node, args: Sequence[str]) -> str:
    keywords = call.detail.keywords
    names = [""] * (len(args) - len(keywords)) + [f"{keyword}=" for keyword in keywords]
    return ", ".join(map(operator.add, names, args))
