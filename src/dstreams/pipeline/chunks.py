"""The kinds of chunk. Each can be iterated for its records."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from dstreams.storage.lines import TextBlock
from dstreams.stored import stored

if TYPE_CHECKING:
    import polars as pl


@stored
class Pairs:
    """A chunk of pairs held as two lists, which are quicker to pickle and to hash."""

    __slots__ = ("keys", "values")

    def __init__(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        self.keys = keys
        self.values = values

    @classmethod
    def if_pairs(cls, chunk: "list[Any] | Pairs | Frame") -> "list[Any] | Pairs | Frame":
        if not isinstance(chunk, list) or type(chunk[0]) is not tuple or len(chunk[0]) != 2:
            return chunk
        if set(map(type, chunk)) != {tuple} or set(map(len, chunk)) != {2}:
            return chunk
        return cls([key for key, _ in chunk], [value for _, value in chunk])

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return zip(self.keys, self.values, strict=False)

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pairs, (self.keys, self.values)


@stored
class Frame:
    """A chunk of rows in Polars' columns. Read as records, its only one is the whole frame."""

    __slots__ = ("data",)

    def __init__(self, data: "pl.DataFrame") -> None:
        self.data = data

    def __iter__(self) -> Iterator["pl.DataFrame"]:
        return iter((self.data,))

    def __len__(self) -> int:
        return 1

    def __reduce__(self) -> tuple[Any, ...]:
        return Frame, (self.data,)


class Grouped:
    """A chunk of pairs held as keys, each with a list of its values."""

    __slots__ = ("keys", "values")

    def __init__(self, keys: Sequence[Any], values: Sequence[list[Any]]) -> None:
        self.keys = keys
        self.values = values

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return chain.from_iterable(map(zip, map(repeat, self.keys), self.values))

    def __reduce__(self) -> tuple[Any, ...]:
        return Grouped, (self.keys, self.values)


class Packed(ABC):
    """Combined pairs in Polars' columns, one for each key. It knows how they were combined."""

    @abstractmethod
    def lists(self) -> tuple[list[Any], list[Any]]:
        """The keys, and their values."""

    @abstractmethod
    def absorb(self, later: "Packed") -> bool:
        """Combine later pairs with these, unless that would be inexact or take too much room."""

    @abstractmethod
    def divided(self, place: Callable[[Sequence[Any]], list[int]]) -> dict[int, "Packed"]:
        """The pairs for each place that their keys are given."""

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return zip(*self.lists(), strict=True)


Rows = Iterable[Any]
Chunk = Rows | Pairs | Grouped | TextBlock | Frame | Packed
