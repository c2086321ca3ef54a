"""The partial results of the windows of a DStream.

Keys and results are any Python objects, so a frame holds their indexes in two lists. Each task
has a copy of its own of this object, and so of the lists.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import count, filterfalse
from typing import Any

import polars as pl

from dstreams.engine.hashing import Partitioner, deal
from dstreams.engine.memory import collector_paused
from dstreams.pipeline.flow import Flow, Portion
from dstreams.pipeline.loops import Chunks
from dstreams.state.aggregates import TIME, Aggregate, describe, in_stored_order
from dstreams.state.event_time.row_aggregates import for_rows
from dstreams.state.event_time.row_records import Key
from dstreams.state.event_time.shapes import END, START, Shape
from dstreams.state.event_time.times import Mark
from dstreams.state.values import freeze_all, thaw, thaw_all

_KEY, _PART = "key", "part"
_ROWS_AT_ONCE = 1 << 15


class RowTotals:
    keys = (_KEY,)
    width = 1
    merges = (pl.col(_PART),)

    def __init__(self, shape: Shape, key: Key, aggregates: Mapping[str, Aggregate]) -> None:
        self._shape, self._key = shape, key
        in_order = in_stored_order(aggregates)
        self._aggregates = [for_rows(aggregate) for _, aggregate in in_order]
        stored = [name for name, _ in in_order]
        self._outputs = [(name, stored.index(name)) for name in aggregates]
        self.layout = f"{describe(aggregates)} by {key.names}, as rows"
        self._index_of_key: dict[Any, int] = {}
        # Frozen, since a pane is merged into many windows by functions that may change it.
        self._results: list[Any] = []

    def values_of(self, record: Any) -> list[Any]:
        """The key, and then what each aggregate takes."""
        values = [self._key.of(record)]
        for aggregate in self._aggregates:
            values.append(aggregate.value_of(record))
        return values

    def scatter(self, partitioner: Partitioner, index: int, flow: Flow) -> Chunks:
        """The map side, given each time with its `values_of`."""
        for portion in flow.portions(Portion(count=_ROWS_AT_ONCE)):
            self._index_of_key.clear()
            times = [time for time, _ in portion]
            keys, *columns = zip(*[values for _, values in portion], strict=True)
            rows = pl.LazyFrame({_KEY: self._indexes(keys), TIME: times}).with_row_index(_PART)
            spans = rows.with_columns(self._shape.spans(pl.col(TIME)))
            groups = self._shape.group(spans, self.keys, pl.col(_PART, TIME)).collect()
            members, member_times = groups[_PART].to_list(), groups[TIME].to_list()
            results = [
                list(map(a.of_rows, [[column[i] for i in rows] for rows in members], member_times))
                for a, column in zip(self._aggregates, columns, strict=True)
            ]
            group_keys = self.python_keys(groups)
            places, readers = partitioner.place(group_keys), partitioner.numPartitions
            bounds = {n: groups[n].to_list() for n in (START, END) if n in groups.columns}
            frozen = freeze_all(list(zip(*results, strict=True)))
            piles = (deal(one, places, readers) for one in (group_keys, frozen, *bounds.values()))
            yield [
                (reader, [(its_keys, its_results, dict(zip(bounds, its_bounds, strict=True)))])
                for reader, (its_keys, its_results, *its_bounds) in enumerate(zip(*piles))  # noqa: B905
                if its_keys
            ]

    def collect(self, groups: pl.LazyFrame) -> pl.DataFrame:
        frame, held = groups.collect(), self._results
        is_merged = frame[_PART].list.len() > 1
        merged = [
            reduce(self._merge, [thaw(held[index]) for index in indexes])
            for indexes in frame[_PART].filter(is_merged).to_list()
        ]
        parts = (
            frame[_PART].list.first().scatter(is_merged.arg_true(), self._hold(freeze_all(merged)))
        )
        return frame.with_columns(parts)

    def receive(self, flow: Flow) -> list[pl.DataFrame]:
        return [
            self.frame(keys, [results]).hstack(pl.DataFrame(bounds))
            for keys, results, bounds in flow.rows()
        ]

    def python_keys(self, frame: pl.DataFrame) -> Sequence[Any]:
        return list(map(list(self._index_of_key).__getitem__, frame[_KEY].to_list()))

    def parts(self, frame: pl.DataFrame) -> list[Sequence[Any]]:
        return [list(map(self._results.__getitem__, frame[_PART].to_list()))]

    def frame(self, keys: Sequence[Any], parts: Sequence[Sequence[Any]]) -> pl.DataFrame:
        return pl.DataFrame({_KEY: self._indexes(keys), _PART: self._hold(parts[0])})

    @collector_paused()
    def results(self, windows: pl.DataFrame, mark: Mark) -> Iterable[Any]:
        columns = self._key.columns(self.python_keys(windows))
        for name, bound in (("window_start", START), ("window_end", END)):
            times = {micros: mark.time(micros) for micros in windows[bound].unique().to_list()}
            columns[name] = list(map(times.__getitem__, windows[bound].to_list()))
        results = thaw_all(self.parts(windows)[0])
        for name, index in self._outputs:
            finish = self._aggregates[index].finish
            columns[name] = [finish(result[index]) for result in results]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _merge(self, left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple([a.merge(x, y) for a, x, y in zip(self._aggregates, left, right, strict=True)])

    def _indexes(self, keys: Sequence[Any]) -> pl.Series:
        known = self._index_of_key
        fresh = list(filterfalse(known.__contains__, dict.fromkeys(keys)))
        known.update(zip(fresh, count(len(known))))
        return pl.Series(list(map(known.__getitem__, keys)), dtype=pl.Int64)

    def _hold(self, results: Sequence[Any]) -> pl.Series:
        self._results += results
        return pl.int_range(len(self._results) - len(results), len(self._results), eager=True)
