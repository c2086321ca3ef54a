"""The two sides of `runningAggregate`: partial results by key, and their merge into state."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress, repeat
from operator import is_not
from typing import Any

import polars as pl

from dstreams.engine.hashing import Partitioner
from dstreams.engine.task import Task
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.frame_schema import item_type
from dstreams.pipeline.loops import Chunks
from dstreams.state.aggregates import Aggregate
from dstreams.state.table import Table
from dstreams.state.values import freeze_all, thaw_all

_QUERY_BYTES = 16 << 20
_HELD_ROWS = 1 << 20
_ROW = "row"
_PLACE = "place"
# Stands for a NaN key, since no NaN equals another.
_NAN = "NaN"
_UNKNOWN = object()


class RunningAggregate:
    """Between the sides, columns are named by position, so that users' names cannot clash."""

    timeout: int | None = None

    def __init__(
        self, schema: pl.Schema, by: Sequence[str], aggregates: Mapping[str, Aggregate]
    ) -> None:
        for name in by:
            if name not in schema:
                raise ValueError(f"There is no column {name!r} to group by, only {list(schema)}.")
            if schema[name].is_nested():
                raise TypeError(f"{name!r} is nested, so it cannot be a key. Unnest it first.")
        self._keys = [f"k{i}" for i in range(len(by))] or ["k"]
        self._key_columns = [pl.col(n).alias(k) for n, k in zip(by, self._keys, strict=False)]
        self._outputs = [pl.col(k).alias(n) for n, k in zip(by, self._keys, strict=False)]
        self._of_rows: list[pl.Expr] = []
        self._merges: list[pl.Expr] = []
        self._parts: list[str] = []
        self._sums = [name for name, aggregate in aggregates.items() if aggregate.kind == "sum"]
        results = {}
        # Sorted, so that the stored values mean the same when the user reorders the aggregates.
        in_order = sorted(aggregates.items(), key=lambda named: (str(named[1]), named[0]))
        for name, aggregate in in_order:
            partials, finish = aggregate.plan(schema)
            parts = [f"p{len(self._parts) + i}" for i in range(len(partials))]
            self._parts += parts
            for part, partial in zip(parts, partials, strict=True):
                self._of_rows.append(partial.of_rows.alias(part))
                self._merges.append(getattr(pl.col(part), partial.merge)())
            results[name] = finish(*map(pl.col, parts)).alias(name)
        self._outputs += [results[name] for name in aggregates]
        empty = self._summarise(pl.LazyFrame(schema=schema))
        self.output_schema = self._finish(empty).schema
        stored = ", ".join(_stored_type(dtype) for dtype in empty.dtypes)
        # Only their names tell apart two expressions of the same columns.
        texts = [str(aggregate) for _, aggregate in in_order]
        kept = [f"{n}={a}" if texts.count(str(a)) > 1 else str(a) for n, a in in_order]
        self.layout = f"{', '.join(kept)} by {list(by)}, as {stored}"

    def scatter(
        self,
        prepare: Callable[[pl.DataFrame], pl.LazyFrame],
        partitioner: Partitioner,
        index: int,
        flow: Flow,
    ) -> Chunks:
        """The map side. It yields a state partition's index with a chunk of partial results."""
        summaries = (self._summarise(prepare(frame)) for frame in _coarser(flow.rows()))
        for partials in self._batched(summaries):
            # Text and its UTF-8 have one hash, and Polars hands over the bytes with no decoding.
            keys = partials.select(self._keys).cast({pl.String: pl.Binary})
            places = pl.Series(_PLACE, partitioner.place(self._python_keys(keys)), pl.UInt32)
            parts = partials.with_columns(places).partition_by(_PLACE, as_dict=True)
            yield [(place, [part.drop(_PLACE)]) for (place,), part in parts.items()]

    def apply(self, task: Task, table: Table, time: int, *inputs: Flow) -> Chunks:
        frames = list(inputs[0].rows())
        if not frames:
            return
        arrived = self._merged(frames)
        keys = self._python_keys(arrived)
        # A single null part is stored as None, so that cannot mean an unknown key.
        held = list(map(table.stored.get, keys, repeat(_UNKNOWN)))
        is_known = list(map(is_not, held, repeat(_UNKNOWN)))
        known = pl.Series(is_known, dtype=pl.Boolean)
        stored = thaw_all(list(compress(held, is_known)))
        totals = arrived
        if stored:
            parts = arrived.select(self._parts).with_row_index(_ROW)
            earlier = self._as_frame(stored, arrived.schema).insert_column(
                0, parts[_ROW].filter(known)
            )
            merged = _stacked([earlier, parts]).group_by(_ROW).agg(self._merges).sort(_ROW)
            totals = arrived.select(self._keys).hstack(merged.drop(_ROW))
        table.change(task, keys, freeze_all(_records([_plain(totals[p]) for p in self._parts])))
        yield [self._finish(totals)]

    def _summarise(self, rows: pl.LazyFrame) -> pl.DataFrame:
        keys = self._key_columns or [pl.lit(0).alias(self._keys[0])]
        return rows.group_by(keys).agg(self._of_rows).pipe(_collect)

    def _batched(self, partials: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        held: list[pl.DataFrame] = []
        rows = 0
        for frame in partials:
            held.append(frame)
            rows += frame.height
            if rows > _HELD_ROWS:
                yield self._merged(held)
                held, rows = [], 0
        if rows:
            yield self._merged(held)

    def _merged(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        if len(frames) == 1:
            return frames[0]
        return _stacked(frames).lazy().group_by(self._keys).agg(self._merges).pipe(_collect)

    def _python_keys(self, frame: pl.DataFrame) -> Sequence[Any]:
        columns = []
        for column in frame.select(self._keys):
            keys = _plain(column)
            if column.dtype.is_float() and column.is_nan().any():
                keys = [key if key == key else _NAN for key in keys]
            columns.append(keys)
        return _records(columns)

    def _as_frame(self, stored: Sequence[Any], schema: pl.Schema) -> pl.DataFrame:
        if len(self._parts) == 1:
            columns = [stored]
        else:
            columns = [[record[i] for record in stored] for i in range(len(self._parts))]
        return pl.DataFrame(
            _column(part, values, schema[part])
            for part, values in zip(self._parts, columns, strict=True)
        )

    def _finish(self, totals: pl.DataFrame) -> pl.DataFrame:
        frame = totals.select(self._outputs)
        for name in self._sums:
            if frame.schema[name] == pl.Int128:
                narrow = frame[name].cast(pl.Int64, strict=False)
                frame = frame if narrow.has_nulls() else frame.with_columns(narrow)
        return frame


def _plain_type(dtype: pl.DataType) -> Any:
    """The type in which values pass through Python whole. A datetime would lose nanoseconds."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({name: _plain_type(t) for name, t in pl.Schema(dtype.to_schema()).items()})
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(_plain_type(item_type(dtype)))
    if dtype.is_temporal():
        return pl.Int64
    return pl.String if isinstance(dtype, pl.Categorical | pl.Enum) else dtype


def _collect(query: pl.LazyFrame) -> pl.DataFrame:
    frame = query.collect()
    # Polars' min and max leave an invalid code under an Enum's null, and then cannot unpickle it.
    enums = [column for column in frame if isinstance(column.dtype, pl.Enum)]
    return frame.with_columns(c.cast(pl.String).cast(c.dtype) for c in enums) if enums else frame


def _coarser(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each query has a fixed cost, and each summary must be merged with the others."""
    held: list[pl.DataFrame] = []
    size = 0.0
    for frame in frames:
        held.append(frame)
        size += frame.estimated_size()
        if size >= _QUERY_BYTES:
            yield _stacked(held)
            held, size = [], 0
    if held:
        yield _stacked(held)


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    # Relaxed, because a sum from upstream is wider in the chunks that need it.
    return pl.concat(frames, how="vertical_relaxed")


def _column(name: str, values: Sequence[Any], dtype: pl.DataType) -> pl.Series:
    try:
        return pl.Series(name, values, _plain_type(dtype)).cast(dtype)
    except (TypeError, OverflowError):
        if not dtype.is_integer():
            raise
        # An earlier batch had a wider type.
        return pl.Series(name, values, pl.Int128)


def _stored_type(dtype: pl.DataType) -> str:
    """Spelt out here, since how Polars prints a type may change between its versions."""
    if dtype.is_temporal():
        return f"{dtype.base_type().__name__.lower()} {getattr(dtype, 'time_unit', '')}".strip()
    kinds = {"integer": dtype.is_integer(), "float": dtype.is_float(), "nested": dtype.is_nested()}
    return next(filter(kinds.get, kinds), _plain_type(dtype).base_type().__name__.lower())


def _plain(column: pl.Series) -> list[Any]:
    return column.cast(_plain_type(column.dtype)).to_list()


def _records(columns: list[list[Any]]) -> list[Any]:
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
