"""What `windowAggregate` is given, checked once for rows and frames."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from dstreams.engine.hashing import Partitioner
from dstreams.operators.aggregates.aggregate import Aggregate, check_aggregates
from dstreams.operators.event_time.lateness import Closing, Lateness
from dstreams.operators.event_time.timing import StreamWatermark, by_first_item
from dstreams.operators.event_time.windows.panes import FramePanes, RowPanes
from dstreams.operators.event_time.windows.sessions import FrameSessions, RowSessions
from dstreams.operators.event_time.windows.shapes import Fixed, Session, Shape
from dstreams.operators.event_time.windows.totals import Totals
from dstreams.operators.stateful import Stateful, Tables
from dstreams.rdd.rdd import RDD
from dstreams.state.store import Rule
from dstreams.streaming.graph import StreamNode

_RULES: dict[type, tuple[Callable[..., Rule], Callable[..., Rule]]] = {
    Fixed: (RowPanes, FramePanes),
    Session: (RowSessions, FrameSessions),
}


class WindowSpec:
    def __init__(
        self,
        shape: Shape,
        keys: list[str],
        mode: str | Aggregate,
        name: str | Aggregate | None,
        aggregates: dict[str, Aggregate],
    ) -> None:
        if not isinstance(shape, Fixed | Session):
            raise TypeError(f"Give a window first, such as windows.tumbling(60), not {shape!r}.")
        # A result may well be called "name" or "mode".
        if isinstance(name, Aggregate):
            aggregates, name = {"name": name, **aggregates}, None
        if isinstance(mode, Aggregate):
            aggregates, mode = {"mode": mode, **aggregates}, "final"
        if mode not in ("final", "update"):
            raise ValueError(f"mode is {mode!r}. It must be 'final' or 'update'.")
        check_aggregates([*keys, "window_start", "window_end"], aggregates)
        self.aggregates = aggregates
        self._shape, self._keys, self._mode, self._name = shape, keys, mode, name

    def timing_of_results(self, timing: StreamWatermark) -> StreamWatermark | None:
        """Each has the last time before its end. Updates have none, since they replace others."""
        if self._mode == "update":
            return None
        if isinstance(self._shape, Fixed):
            return timing._replace(lead=timing.lead + self._shape.size)
        # A session is still open when the watermark reaches its end.
        return timing._replace(lag=timing.lag + 1, lead=timing.lead + self._shape.gap)

    def stateful(
        self,
        parent: StreamNode,
        lateness: Lateness,
        workers: int,
        scatter: Callable[[Any, Partitioner], tuple[Totals, RDD]],
        traits: Sequence[Any] = (),
    ) -> Stateful:
        """`scatter` runs the map side on a batch of the parent."""
        shape, emits_updates, timing = self._shape, self._mode == "update", lateness.timing
        partitioner = Partitioner(workers if self._keys else 1)

        def prepare(made: Any) -> tuple[Rule, list[RDD]]:
            totals, partials = scatter(made, partitioner)
            layout = replace(totals.layout, window=shape.stored, mode=self._mode)
            of_rows, of_frames = _RULES[type(shape)]
            rule = of_rows if layout.of_rows else of_frames
            return rule(shape, totals, emits_updates, timing.mark, layout), [partials]

        timing.add_reach(shape.closed_at)
        tables = Tables(by_first_item(partitioner) if isinstance(shape, Fixed) else partitioner)
        results = [(n, str(a), a.column, a.folding) for n, a in sorted(self.aggregates.items())]
        traits = [str(shape), self._mode, *self._keys, results, *traits]
        return Closing([(parent, lateness)], "windowAggregate", self._name, tables, prepare, traits)
