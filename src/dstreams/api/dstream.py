"""The DStream class, with the operations that keep state by key."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from dstreams.api.stream_windowed import Windowed
from dstreams.api.untimed import Untimed
from dstreams.durations import Duration
from dstreams.engine.hashing import Partitioner
from dstreams.operators.event_time.row_records import time_field
from dstreams.operators.event_time.times import Mark
from dstreams.operators.event_time.watermark import MAX_AHEAD, MAX_JUMP, policy
from dstreams.operators.keyed.mapping import NO_WATERMARK, MapWithState
from dstreams.operators.keyed.spec import StateSpec
from dstreams.operators.keyed.timed_mapping import TimedMapWithState
from dstreams.operators.keyed.updating import UpdateStateByKey
from dstreams.operators.stateful import Stateful, Tables
from dstreams.rdd import primitives
from dstreams.rdd.primitives import checked_function
from dstreams.rdd.rdd import RDD
from dstreams.sites import calling_site
from dstreams.state.store import Rule
from dstreams.streaming.graph import Derived

if TYPE_CHECKING:
    from dstreams.api.context import StreamingContext
    from dstreams.api.frame_stream import FrameStream
    from dstreams.api.timed_dstream import TimedDStream


class DStream(Windowed, Untimed):
    """A stream of records: a template that makes one RDD at each batch time."""

    def updateStateByKey(
        self,
        updateFunc: Callable[[list[Any], Any], Any],
        numPartitions: int | None = None,
        initialRDD: RDD | Iterable[Any] | None = None,
        *,
        name: str | None = None,
    ) -> "DStream":
        """Every (key, state), after `updateFunc(new_values, state)` has run for every key.

        Returning None removes the key. With many idle keys, `mapWithState` is much faster.
        """
        rule = UpdateStateByKey(checked_function(updateFunc), calling_site())
        state = self._stateful(
            "updateStateByKey", name, updateFunc, lambda: rule, numPartitions, initialRDD
        )
        return DStream(self._ssc, Derived([state], lambda _, advanced: advanced.contents()))

    def mapWithState(self, spec: StateSpec, *, name: str | None = None) -> "MapWithStateDStream":
        """What the spec's function returns for each (key, value), given the key's state."""
        return self._map_with_state(spec, name, None)

    def withWatermark(
        self,
        eventTime: Callable[[Any], Any] | str,
        delay: Duration,
        *,
        unit: str = "s",
        idle: Duration | None = None,
        maxJump: Duration = MAX_JUMP,
        maxAhead: Duration | None = MAX_AHEAD,
        name: str | None = None,
    ) -> "TimedDStream":
        """The records, each with the time that this function or field gives.

        The watermark stays `delay` behind the slowest partition of the input, and behind the clock.
        A number counts `unit` since the epoch. After `idle` of silence, event time runs on with the
        batches. One record alone cannot move it by over `maxJump`. Times may run `maxAhead` ahead
        of the clock, or with None, as in a simulation, by any amount.
        """
        from dstreams.api.timed_dstream import with_watermark

        time_of = partial(time_field, eventTime) if isinstance(eventTime, str) else eventTime
        settings = policy(delay, idle, maxJump, maxAhead)
        return with_watermark(self, checked_function(time_of), unit, settings, name)

    def toFrames(self, schema: Any) -> "FrameStream":
        """Dicts, tuples or single values as frames. A value that does not fit is an error."""
        from dstreams.api.frame_stream import frames_of_rows

        return frames_of_rows(self, schema)

    def _map_with_state(
        self, spec: StateSpec, name: str | None, mark: Callable[[], Mark] | None
    ) -> "MapWithStateDStream":
        if not isinstance(spec, StateSpec):
            raise TypeError("mapWithState needs a spec: mapWithState(StateSpec.function(f)).")
        if spec._event_timeout and not mark:
            raise TypeError(NO_WATERMARK)
        function, on_timer = spec._function, spec._on_timer
        basics = function, spec._timeout, calling_site()
        event_timeout = spec._event_timeout and 1000 * spec._event_timeout

        def rule() -> Rule:
            if mark or on_timer:
                return TimedMapWithState(*basics, on_timer, event_timeout, mark() if mark else None)
            return MapWithState(*basics)

        options = spec._partitions, spec._initial
        state = self._stateful("mapWithState", name, function, rule, *options)
        state.has_timeouts = spec._timeout is not None or on_timer is not None
        return MapWithStateDStream(self._ssc, state)

    def _stateful(
        self,
        kind: str,
        name: str | None,
        function: Callable[..., Any],
        rule: Callable[[], Rule],
        partitions: int | None,
        initial: RDD | Iterable[Any] | None,
    ) -> Stateful:
        partitioner = Partitioner(self._partitions(partitions))
        tables = Tables(partitioner, None if initial is None else self._ssc._as_rdd(initial))

        def prepare(rdd: RDD) -> tuple[Rule, list[RDD]]:
            return rule(), [primitives.partitioned(rdd, partitioner)]

        return Stateful([self._template], kind, name, tables, prepare, [function])


class MapWithStateDStream(DStream):
    def __init__(self, ssc: "StreamingContext", state: Stateful) -> None:
        super().__init__(ssc, state.emitted())
        self._state = state

    def stateSnapshots(self) -> DStream:
        """Every (key, state) after each batch."""
        return DStream(self._ssc, Derived([self._state], lambda _, advanced: advanced.contents()))
