"""Stored values are immutable, since users' functions change what they are given in place.

Scalars and flat tuples of them are stored as they are. Anything else is stored as its pickle, so
a stored `bytes` is always a pickle.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

from dstreams.storage.pickles import dumps, loads

_SCALARS = frozenset({int, float, str, bool, type(None)})


def freeze(value: Any) -> Any:
    kind = type(value)
    if kind in _SCALARS or (kind is tuple and _SCALARS.issuperset(map(type, value))):
        return value
    return dumps(value)


def thaw(stored: Any) -> Any:
    return loads(stored) if type(stored) is bytes else stored


def are_immutable(values: Sequence[Any]) -> bool:
    """True only if each is stored as it is. It may be false for a mix of such kinds."""
    kinds = set(map(type, values))
    if kinds == {tuple}:
        kinds = set(map(type, chain.from_iterable(values)))
    return kinds <= _SCALARS


def freeze_all(values: Sequence[Any]) -> Sequence[Any]:
    return values if are_immutable(values) else list(map(freeze, values))


def thaw_all(stored: Sequence[Any]) -> Sequence[Any]:
    return list(map(thaw, stored)) if bytes in set(map(type, stored)) else stored


def is_same(left: Any, right: Any) -> bool:
    """Whether two stored values are alike in every way. Equality would confuse 1 with 1.0."""
    if type(left) is not type(right) or left != right:
        return False
    if type(left) is tuple:
        return all(map(is_same, left, right))
    return type(left) is not float or math.copysign(1, left) == math.copysign(1, right)
