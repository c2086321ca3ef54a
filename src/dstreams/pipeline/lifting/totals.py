"""Groups the columns that reach a combiner by key, and adds the groups to its table."""

import functools
import operator
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any, NamedTuple

import polars as pl

from dstreams.pipeline.lifting.columns import INTEGER_LIMIT, Same, Unfit, magnitude
from dstreams.pipeline.lifting.folds import Fold, Folds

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


class Contribution(NamedTuple):
    """The rows that reach the combiner by one path."""

    # A series, or a tuple of keys.
    key: Any
    terms: list[pl.Series]
    starts: list[Same | None]
    folds: Folds
    positions: Callable[[], pl.Series]

    def frame(self) -> pl.DataFrame:
        keys = {f"key{i}": series for i, series in enumerate(_flattened(self.key))}
        return pl.DataFrame(keys | {f"term{i}": term for i, term in enumerate(self.terms)})

    def layout(self) -> Any:
        parts = [(part.kind, part.breaks_ties_otherwise) for part in self.folds.parts]
        dtypes = [term.dtype for term in self.terms]
        return _dtypes(self.key), dtypes, repr(self.starts), parts, self.folds.is_tuple


def add_to_table(contributions: list[Contribution], table: dict[Any, Any]) -> None:
    if not contributions:
        return
    model, *others = contributions
    if any(other.layout() != model.layout() for other in others):
        raise Unfit
    rows = model.frame()
    if others:
        frames = (one.frame().with_columns(position=one.positions()) for one in contributions)
        rows = functools.reduce(lambda a, b: a.merge_sorted(b, "position"), frames)
    key_names = [name for name in rows.columns if name.startswith("key")]
    # Equal floats may differ, as 0.0 and -0.0 do.
    if any(rows.schema[name] == pl.Float64 for name in key_names):
        raise Unfit
    parts = model.folds.parts
    summaries = [_summary(part, rows[f"term{i}"]) for i, part in enumerate(parts)]
    grouping = rows.lazy().group_by(key_names, maintain_order=True)
    groups = grouping.agg(summaries).collect(engine="streaming")
    keys = _keys(model.key, iter(groups.select(key_names)))
    helds = _held_parts(table, keys, len(parts), model.folds.is_tuple)
    values = [
        _merged(part, groups[f"term{i}"], helds and helds[i], model.starts[i])
        for i, part in enumerate(parts)
    ]
    dict.update(
        table,
        zip(keys, zip(*values, strict=True) if model.folds.is_tuple else values[0], strict=True),
    )


def _summary(fold: Fold, terms: pl.Series) -> pl.Expr:
    """What is kept of a group's terms. Floats are kept as a list, since their order matters."""
    column, is_pick = pl.col(terms.name), fold.kind in ("min", "max")
    if fold.kind in ("first", "last"):
        return column.first() if fold.kind == "first" else column.last()
    if terms.dtype == pl.Float64 and not fold.breaks_ties_otherwise:
        return column
    if is_pick and terms.dtype in (pl.Int64, pl.String):
        return column.min() if fold.kind == "min" else column.max()
    if terms.dtype == pl.Int64 and magnitude(terms) * len(terms) < INTEGER_LIMIT:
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


def _merged(fold: Fold, summaries: pl.Series, helds: list[Any], start: Same | None) -> list[Any]:
    values = summaries.to_list()
    if start:
        helds = [start.value if h is _ABSENT else h for h in helds or [_ABSENT] * len(values)]
    kinds = set(map(type, helds)) - {object}
    if summaries.dtype == pl.List:
        if not kinds <= {int, float}:
            raise Unfit
        for held, terms in zip(helds, values, strict=False):
            if held is not _ABSENT:
                terms.insert(0, held)
        return list(map(_IN_ORDER[fold.kind], values))
    # Folding the terms first gives the same result only if what is held is of their kind.
    if not kinds <= {type(values[0])}:
        raise Unfit
    if not kinds:
        return values
    merge = _MERGES[fold.kind]
    return [v if held is _ABSENT else merge(held, v) for held, v in zip(helds, values, strict=True)]


def _flattened(key: Any) -> Iterator[pl.Series]:
    if isinstance(key, tuple):
        for part in key:
            yield from _flattened(part)
    else:
        yield key


def _dtypes(key: Any) -> Any:
    return tuple(map(_dtypes, key)) if isinstance(key, tuple) else key.dtype


def _keys(shape: Any, columns: Iterator[pl.Series]) -> list[Any]:
    if isinstance(shape, tuple):
        return list(zip(*(_keys(part, columns) for part in shape), strict=True))
    return next(columns).to_list()
