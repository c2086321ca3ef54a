"""Combined pairs that stay in Polars' columns on their way through a shuffle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any


class Packed(ABC):
    """A chunk in which each key occurs once. It knows the function that combined its values."""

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
