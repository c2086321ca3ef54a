"""The values of one key."""

from collections.abc import Iterator
from types import GenericAlias
from typing import Any

from dstreams.stored import stored


@stored
class ResultIterable:
    """Has a length, and can be iterated more than once. A huge one is read from disk."""

    __slots__ = ("data",)
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(self, data: Any) -> None:
        self.data = data

    def __iter__(self) -> Iterator[Any]:
        values: Iterator[Any] = iter(self.data)
        return values

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return f"ResultIterable({self.data!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return ResultIterable, (self.data,)
