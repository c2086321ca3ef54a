"""Digests of users' functions, which stay the same while the functions are not edited."""

import contextlib
import functools
import hashlib
import operator
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any

_SCALARS = (str, bytes, int, float, type(None))
_GETTERS = (operator.itemgetter, operator.attrgetter, operator.methodcaller)
_MAX_DEPTH = 8


def digest(*traits: Any) -> str:
    text = repr(list(_facts(traits, 0, is_users=True)))
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _facts(value: Any, depth: int, is_users: bool) -> Iterator[Any]:
    """Our own wrappers add nothing, so that neither a release nor a setting changes a digest."""
    if isinstance(value, _SCALARS):
        yield from [value][:is_users]
    elif isinstance(value, _GETTERS):
        yield repr(value)
    elif isinstance(value, BuiltinFunctionType | type):
        yield value.__qualname__
    elif depth < _MAX_DEPTH:
        if isinstance(value, FunctionType):
            is_users = not (value.__module__ or "").startswith("dstreams.")
        for part in _parts(value, is_users):
            yield from _facts(part, depth + 1, is_users)


def _parts(value: Any, is_users: bool) -> Iterator[Any]:
    if isinstance(value, tuple):
        yield from value[:100]
    elif isinstance(value, CodeType):
        yield from (value.co_code, *value.co_names, *value.co_consts)
    elif isinstance(value, FunctionType):
        if is_users:
            yield from (value.__code__, *(value.__defaults__ or ()))
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable is not assigned yet.
                yield cell.cell_contents
    elif isinstance(value, MethodType):
        yield value.__func__
    elif isinstance(value, functools.partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif callable(value):
        yield type(value)
