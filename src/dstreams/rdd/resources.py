"""Clients and models that cannot be pickled, or that take long to make."""

import pickle
import threading
from collections.abc import Callable
from typing import Generic

from dstreams.engine.closures import Blob
from dstreams.rdd.primitives import checked_function
from dstreams.rdd.typevars import T


class _Slot(list[T]):
    """Holds a process's one value, once it is made."""

    def __init__(self) -> None:
        self.lock = threading.RLock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Slot, ()


class Resource(Generic[T]):
    """Made by `dstreams.resource`. The workers' values go when the driver drops it."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._slot = Blob(pickle.dumps(_Slot()))

    def get(self) -> T:
        """This process's value. The first call makes it, and so does the next if that fails."""
        slot: _Slot[T] = self._slot.shared
        if not slot:
            with slot.lock:
                if not slot:
                    slot.append(self._make())
        return slot[0]


def resource(make: Callable[[], T]) -> Resource[T]:
    """Something that each worker makes once, by calling `make()`, and keeps between batches."""
    return Resource(checked_function(make))
