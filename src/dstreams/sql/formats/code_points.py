"""Sets of characters, and the ones that Java's regular expressions name."""

import functools
import sys
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True)
class CodePoints:
    # Sorted and apart, with both ends included.
    ranges: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def merged(ranges: Iterable[tuple[int, int]]) -> "CodePoints":
        apart: list[tuple[int, int]] = []
        for low, high in sorted(ranges):
            if apart and low <= apart[-1][1] + 1:
                apart[-1] = (apart[-1][0], max(high, apart[-1][1]))
            else:
                apart.append((low, high))
        return CodePoints(tuple(apart))

    def __or__(self, other: "CodePoints") -> "CodePoints":
        return CodePoints.merged(self.ranges + other.ranges)

    def __and__(self, other: "CodePoints") -> "CodePoints":
        return ~(~self | ~other)

    def __invert__(self) -> "CodePoints":
        lows = [0, *(high + 1 for _, high in self.ranges)]
        highs = [*(low - 1 for low, _ in self.ranges), sys.maxunicode]
        return CodePoints(tuple((a, b) for a, b in zip(lows, highs, strict=True) if a <= b))

    def in_either_case(self) -> "CodePoints":
        """With the other case of each ASCII letter."""
        letters = (self & spans("AZ", "az")).ranges
        return self | CodePoints.merged((low ^ 0x20, high ^ 0x20) for low, high in letters)

    def pattern(self) -> str:
        """A class that Python reads, and Polars too if no range ends at a surrogate."""
        ranges = self.ranges
        if not ranges:
            return r"[^\s\S]"
        return "[" + "".join(rf"\U{low:08x}-\U{high:08x}" for low, high in ranges) + "]"


def spans(*ends: str) -> CodePoints:
    """Each argument is a character, or the first and last of a range."""
    return CodePoints.merged((ord(pair[0]), ord(pair[-1])) for pair in ends)


LINE_ENDS = spans("\n", "\r", "\x85", "\u2028\u2029")
ESCAPES = {
    "d": spans("09"),
    "w": spans("09", "AZ", "az", "_"),
    "s": spans("\t\r", " "),
    "v": spans("\n\r") | LINE_ENDS,
    "h": spans("\t", " ", "\xa0", "\u1680", "\u180e", "\u2000\u200a", "\u202f", "\u205f", "\u3000"),
}
_POSIX = {
    "Lower": spans("az"),
    "Upper": spans("AZ"),
    "ASCII": spans("\0\x7f"),
    "Alpha": spans("az", "AZ"),
    "Digit": spans("09"),
    "Alnum": spans("az", "AZ", "09"),
    "Punct": spans("!/", ":@", "[`", "{~"),
    "Graph": spans("!~"),
    "Print": spans(" ~"),
    "Blank": spans(" ", "\t"),
    "Cntrl": spans("\0\x1f", "\x7f"),
    "XDigit": spans("09", "af", "AF"),
    "Space": ESCAPES["s"],
}


def named(name: str) -> CodePoints | None:
    """The characters of a POSIX class or a Unicode category."""
    if name in _POSIX:
        return _POSIX[name]
    prefix = name.removeprefix("Is")
    found = where(lambda category: bool(prefix) and category.startswith(prefix))
    return found if found.ranges else None


def where(has_category: Callable[[str], bool]) -> CodePoints:
    return CodePoints.merged(ends for category, ends in _categories() if has_category(category))


@functools.cache
def _categories() -> list[tuple[str, tuple[int, int]]]:
    runs, start = [], 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = start + len(list(run))
        runs.append((category, (start, end - 1)))
        start = end
    return runs


def joined_halves(text: str) -> str:
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def mended(text: str) -> str:
    """As Java encodes it: half a character on its own becomes a question mark."""
    return text if text.isascii() else joined_halves(text).encode(errors="replace").decode()
