"""Unpickles state whose classes are not at hand. Importing the script would start its job."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

from dstreams.storage.enums import flags, member
from dstreams.storage.pickles import find_class, loads_with


class StandIn:
    """Holds what an instance of a missing class was pickled with."""

    __slots__ = ("_arguments", "_entries", "_items", "_state")
    _arguments: tuple[Any, ...]
    _entries: dict[Any, Any]
    _items: list[Any]
    _state: Any

    def __new__(cls, *arguments: Any, **keywords: Any) -> "StandIn":
        self = super().__new__(cls)
        self._arguments, self._entries, self._items, self._state = arguments, keywords, [], None
        return self

    def __setstate__(self, state: Any) -> None:
        self._state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self._entries[key] = value

    def extend(self, items: list[Any]) -> None:
        self._items += items

    def contents(self) -> Any:
        """Its attributes by name if the pickle has their names, and otherwise its values."""
        state = self._state
        if type(state) is dict and not (self._arguments or self._entries or self._items):
            return state
        if type(state) is tuple and len(state) == 2 and type(state[1]) is dict:
            # How a class with slots is pickled.
            state = {**(state[0] or {}), **state[1]} if type(state[0] or {}) is dict else state
        arguments = self._arguments[0] if len(self._arguments) == 1 else self._arguments or None
        parts = [arguments, self._entries or None, self._items or None, state]
        present = [part for part in parts if part is not None]
        return present[0] if len(present) == 1 else present or {}

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self.contents() == other.contents()

    def __hash__(self) -> int:
        return _hash_of(self.contents())

    def __repr__(self) -> str:
        return f"{type(self).__qualname__}({self.contents()!r})"


def _hash_of(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_hash_of, value.values()))
    if isinstance(value, list | tuple):
        return hash(tuple(map(_hash_of, value)))
    return hash(value) if isinstance(value, Hashable) else 0


class _MissingClass(type):
    def __getattr__(cls, name: str) -> Any:
        # Some versions of Python pickle the member of an enum as an attribute of its class.
        if name.startswith("_"):
            raise AttributeError(name)
        return cls(name)


@functools.cache
def _stand_in(module: str, name: str) -> type:
    return _MissingClass(name, (StandIn,), {"__module__": module, "__slots__": ()})


def _by_names(rebuild: Callable[..., Any], cls: Any, *names: str | int) -> Any:
    """The member of an enum, or a stand-in that holds its name."""
    is_missing = isinstance(cls, _MissingClass)
    return cls("|".join(map(str, names))) if is_missing else rebuild(cls, *names)


class Loader:
    """Like `pickle.loads`, with a `StandIn` for each instance of a class that cannot be found."""

    def __init__(self) -> None:
        # Remembered, since a failed import is slow.
        self._classes: dict[tuple[str, str], Any] = {}

    @property
    def missing(self) -> list[str]:
        found = self._classes.items()
        return [".".join(name) for name, cls in found if isinstance(cls, _MissingClass)]

    def loads(self, data: bytes) -> Any:
        return loads_with(self._find_class, data)

    def thaw(self, stored: Any) -> Any:
        return self.loads(stored) if type(stored) is bytes else stored

    def _find_class(self, module: str, name: str) -> Any:
        if (module, name) not in self._classes:
            try:
                self._classes[module, name] = find_class(module, name)
            except (ImportError, AttributeError):
                self._classes[module, name] = _stand_in(module, name)
        found = self._classes[module, name]
        return functools.partial(_by_names, found) if found in (member, flags) else found
