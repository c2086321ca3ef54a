"""The calls that are worth making only once for each distinct value."""

from datetime import datetime

from dstreams.lifting import ir
from dstreams.lifting.ir import Expr

_PARSERS = (
    datetime.strptime,
    datetime.fromisoformat,
    datetime.fromtimestamp,
    datetime.utcfromtimestamp,
)
_COSTLY = frozenset(
    {
        "strptime",
        "fromtimestamp",
        "utcfromtimestamp",
        "astimezone",
        "strftime",
        "isoformat",
        "timestamp",
        "replace",
    }
)


def key_of(node: Expr) -> Expr | None:
    """For a costly call on a time: the text or number that alone decides its immutable result."""
    if isinstance(node, ir.Call):
        return _parsed(node) if node.function.__name__ in _COSTLY else None
    return _parsed(node) if isinstance(node, ir.MethodCall) and node.name in _COSTLY else None


def _parsed(node: Expr) -> Expr | None:
    varying = [arg for arg in node.args if not _is_fixed(arg)]
    if len(varying) != 1:
        return None
    if isinstance(node, ir.Call) and node.function in _PARSERS:
        return varying[0]
    is_immutable = isinstance(node, ir.BinaryOp) and node.symbol in ("+", "-")
    if isinstance(node, ir.MethodCall):
        is_immutable = node.name in _COSTLY or node.name in ("date", "time")
    elif isinstance(node, ir.Call):
        is_immutable = node.function is datetime.strftime
    return _parsed(varying[0]) if is_immutable else None


def _is_fixed(node: Expr) -> bool:
    """A captured value that could change is of no class that these calls accept."""
    if isinstance(node, ir.Call) and node.function.__name__ == "timedelta":
        return all(map(_is_fixed, node.args))
    return isinstance(node, ir.Const | ir.Captured)
