"""The columns that reach a combiner, grouped by key."""

import functools
import io
import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import polars as pl

from dstreams.lifting.backends.polars.columns import INTEGER_LIMIT, Same, Unfit, magnitude
from dstreams.pipeline.chunks import Grouped, Packed

# More than this is left to a dict, which can be spilled.
_MOST_BYTES = 32 << 20
_CHUNK_VALUES = 1 << 16

_ABSENT: Any = object()
_MERGES: dict[str, Callable[[Any, Any], Any]] = {
    "sum": operator.add,
    "min": min,
    "max": max,
    "first": lambda held, _: held,
    "last": lambda _, term: term,
}
_IN_ORDER: dict[str, Callable[[list[Any]], Any]] = {
    "sum": functools.partial(functools.reduce, operator.add),
    "min": min,
    "max": max,
}


class TotalsLayout(NamedTuple):
    # The name of a column, or a tuple of keys.
    key: Any
    # That of the fold of each part of the value. Its column is named by its position.
    kinds: tuple[str, ...]
    is_tuple: bool

    @property
    def key_names(self) -> list[str]:
        return list(_flattened(self.key))


class PackedTotals(Packed):
    """A part that is a float has a list of its terms, since their order matters."""

    def __init__(self, layout: TotalsLayout, groups: pl.DataFrame) -> None:
        self.layout = layout
        # Several, until they are needed as one.
        self.frames = [groups]

    @classmethod
    def of_rows(cls, layout: TotalsLayout, rows: pl.DataFrame) -> "PackedTotals":
        _check_keys(layout, rows)
        return cls(layout, _grouped(layout, rows, len(rows)))

    @property
    def is_final(self) -> bool:
        """Whether it has the values themselves, and no list of terms."""
        return pl.List not in self.frames[0].dtypes

    def lists(self) -> tuple[list[Any], list[Any]]:
        groups, layout = self._groups(), self.layout
        parts = [groups[str(place)].to_list() for place in range(len(layout.kinds))]
        return _keys(layout.key, groups), self._values(parts)

    def absorb(self, later: Packed) -> bool:
        assert isinstance(later, PackedTotals)
        if (later.layout, later.frames[0].schema) != (self.layout, self.frames[0].schema):
            return False
        if _size([*self.frames, *later.frames]) > _MOST_BYTES:
            self._groups()
        frames = [*self.frames, *later.frames]
        sums = [str(place) for place, kind in enumerate(self.layout.kinds) if kind == "sum"]
        bounds = (sum(magnitude(frame[name]) for frame in frames) for name in sums)
        if _size(frames) > _MOST_BYTES or max(bounds, default=0) >= INTEGER_LIMIT:
            return False
        self.frames = frames
        return True

    def divided(self, place: Callable[[Sequence[Any]], list[int]]) -> dict[int, Packed]:
        groups = self._groups()
        places = pl.Series("place", place(_keys(self.layout.key, groups)), pl.UInt32)
        parts = groups.with_columns(places).partition_by("place", include_key=False, as_dict=True)
        return {key[0]: PackedTotals(self.layout, part) for key, part in parts.items()}

    def add_to(self, table: dict[Any, Any], starts: Sequence[Same | None]) -> None:
        """Raises before it has changed the table, if it does."""
        groups, layout = self._groups(), self.layout
        keys = _keys(layout.key, groups)
        helds = _held_parts(table, keys, len(layout.kinds), layout.is_tuple)
        parts = [
            _merged(kind, groups[str(place)], helds and helds[place], starts[place])
            for place, kind in enumerate(layout.kinds)
        ]
        table.update(zip(keys, self._values(parts), strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        return _read, (self.layout, self._groups().write_ipc_stream(None).getvalue())

    def _groups(self) -> pl.DataFrame:
        if len(self.frames) > 1:
            # `absorb` has made sure that no sum overflows.
            self.frames = [_grouped(self.layout, pl.concat(self.frames), 0)]
        return self.frames[0]

    def _values(self, parts: list[list[Any]]) -> list[Any]:
        return list(zip(*parts, strict=True)) if self.layout.is_tuple else parts[0]


def groups_of(layout: TotalsLayout, rows: pl.DataFrame) -> Iterator[Grouped]:
    """Each key with all its values. If it raises, it does so at once."""
    _check_keys(layout, rows)
    names = [str(place) for place in range(len(layout.kinds))]
    groups = rows.group_by(layout.key_names, maintain_order=True).agg(names)
    portion = (pl.col("0").list.len().cum_sum() // _CHUNK_VALUES).alias("portion")

    def chunk(some: pl.DataFrame) -> Grouped:
        parts = [some[name].explode(empty_as_null=False).to_list() for name in names]
        values = list(zip(*parts, strict=True)) if layout.is_tuple else parts[0]
        ends = some["0"].list.len().cum_sum().to_list()
        lists = map(values.__getitem__, map(slice, [0, *ends], ends))
        return Grouped(_keys(layout.key, some), list(lists))

    return map(chunk, groups.with_columns(portion).partition_by("portion"))


def _check_keys(layout: TotalsLayout, rows: pl.DataFrame) -> None:
    # Equal floats may differ, as 0.0 and -0.0 do.
    if any(rows.schema[name] == pl.Float64 for name in layout.key_names):
        raise Unfit


def _read(layout: TotalsLayout, data: bytes) -> PackedTotals:
    return PackedTotals(layout, pl.read_ipc_stream(io.BytesIO(data)))


def _size(frames: list[pl.DataFrame]) -> float:
    return sum(frame.estimated_size() + 16 * frame.height * frame.width for frame in frames)


def _grouped(layout: TotalsLayout, rows: pl.DataFrame, most_terms: int) -> pl.DataFrame:
    summaries = [_summary(kind, rows[str(i)], most_terms) for i, kind in enumerate(layout.kinds)]
    grouping = rows.lazy().group_by(layout.key_names, maintain_order=True)
    return grouping.agg(summaries).collect(engine="streaming")


def _summary(kind: str, terms: pl.Series, most_terms: int) -> pl.Expr:
    column = pl.col(terms.name)
    if kind in ("first", "last"):
        return column.first() if kind == "first" else column.last()
    if terms.dtype == pl.Float64:
        return column
    if kind != "sum" and terms.dtype in (pl.Int64, pl.String):
        return column.min() if kind == "min" else column.max()
    if terms.dtype == pl.Int64 and magnitude(terms) * most_terms < INTEGER_LIMIT:
        return column.sum()
    raise Unfit


def _held_parts(table: dict[Any, Any], keys: list[Any], count: int, is_tuple: bool) -> list[Any]:
    """What the table has for each key, as one list for each part. Empty if it has nothing."""
    if not table:
        return []
    if not is_tuple:
        return [list(map(table.get, keys, repeat(_ABSENT)))]
    helds: list[Any] = list(map(table.get, keys, repeat((_ABSENT,) * count)))
    if set(map(type, helds)) != {tuple} or set(map(len, helds)) != {count}:
        raise Unfit
    return list(zip(*helds, strict=True))


def _merged(kind: str, summaries: pl.Series, helds: list[Any], start: Same | None) -> list[Any]:
    values = summaries.to_list()
    if start:
        helds = [start.value if h is _ABSENT else h for h in helds or [_ABSENT] * len(values)]
    classes = set(map(type, helds)) - {object}
    if summaries.dtype == pl.List:
        if not classes <= {int, float}:
            raise Unfit
        for held, terms in zip(helds, values, strict=False):
            if held is not _ABSENT:
                terms.insert(0, held)
        return list(map(_IN_ORDER[kind], values))
    # Folding the terms first gives the same result only if what is held is of their class.
    if not classes <= {type(values[0])}:
        raise Unfit
    if not classes:
        return values
    merge = _MERGES[kind]
    return [v if held is _ABSENT else merge(held, v) for held, v in zip(helds, values, strict=True)]


def _flattened(key: Any) -> Iterator[str]:
    if isinstance(key, tuple):
        for part in key:
            yield from _flattened(part)
    else:
        yield key


def _keys(key: Any, groups: pl.DataFrame) -> list[Any]:
    if isinstance(key, tuple):
        return list(zip(*(_keys(part, groups) for part in key), strict=True))
    return groups.get_column(key).to_list()
