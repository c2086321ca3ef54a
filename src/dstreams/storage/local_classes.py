"""Classes that are defined inside a function. No import leads to them, so a job looks for them.

Their stored instances can then come back as instances of the class as it is defined now.
"""

import functools
import pickle
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import Any

from dstreams.errors import CheckpointError
from dstreams.storage.classes import is_users, loaded
from dstreams.stored import stored

# A module and a qualified name.
Name = tuple[str, str]

# Gives the class of each name. None stands for a name that several classes have.
_definitions: Mapping[Name, Callable[[], type] | None] = {}
# All that an earlier job of this process has found, or that were made from stored code.
_earlier: weakref.WeakSet[type] = weakref.WeakSet()
_found: weakref.WeakValueDictionary[Name, type] = weakref.WeakValueDictionary()


def find_local_classes() -> dict[Name, type | None]:
    """Those of this process. One that was defined since the last call replaces its namesake."""
    fresh = defaultdict(list)
    for cls in _subclasses(object):
        if _is_local(cls) and cls not in _earlier:
            _earlier.add(cls)
            fresh[cls.__module__, cls.__qualname__].append(cls)
    shared: dict[Name, None] = {}
    for name, classes in fresh.items():
        # A decorator that adds slots makes a second class, and leaves the first behind.
        classes = [cls for cls in classes if "__slots__" in vars(cls)] or classes
        if len(classes) == 1:
            _found[name] = classes[0]
        else:
            _found.pop(name, None)
            shared[name] = None
    return {**_found, **shared}


def use_local_classes(definitions: Mapping[Name, Callable[[], type] | None]) -> None:
    global _definitions
    _definitions = definitions


def defined(module: str, name: str) -> type | None:
    definition = _definitions.get((module, name))
    return definition() if definition else None


@stored
def local_class(module: str, name: str, code: bytes) -> Any:
    """Stored pickles call this. `code` is a pickle of the class, for a program that lacks it."""
    if (module, name) in _definitions and not _definitions[module, name]:
        raise CheckpointError(
            f"Instances of {name} are stored, and the program now makes several classes of that "
            "name. Give all but the stored one another __qualname__."
        )
    # It may have been moved out of its function.
    found = defined(module, name) or loaded(module, name.rpartition("<locals>.")[2])
    return found if isinstance(found, type) else _as_stored(code)


@functools.lru_cache(maxsize=1024)
def _as_stored(code: bytes) -> Any:
    _earlier.add(cls := pickle.loads(code))
    return cls


def _is_local(cls: type) -> bool:
    # Named tuples and enums may also be made by a call, which gives them a bare name.
    may_be = "<locals>" in cls.__qualname__ or issubclass(cls, tuple | Enum)
    return may_be and is_users(cls) and loaded(cls.__module__, cls.__qualname__) is None


def _subclasses(cls: type) -> Iterator[type]:
    direct: list[type] = type.__subclasses__(cls)
    for subclass in direct:
        yield subclass
        yield from _subclasses(subclass)
