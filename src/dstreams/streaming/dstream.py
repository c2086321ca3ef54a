"""The DStream class, with the operations that keep state by key."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from dstreams.engine.hashing import Partitioner
from dstreams.pipeline.sites import calling_site
from dstreams.rdd.base import checked_function
from dstreams.rdd.dataset import RDD
from dstreams.state.mapping import MapWithState
from dstreams.state.spec import StateSpec
from dstreams.state.store import Rule
from dstreams.state.updating import UpdateStateByKey
from dstreams.streaming.graph import Derived
from dstreams.streaming.stateful import Stateful, Tables
from dstreams.streaming.stream_windowed import Windowed

if TYPE_CHECKING:
    from dstreams.streaming.context import StreamingContext
    from dstreams.streaming.frame_stream import FrameStream


class DStream(Windowed):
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
        state = self._stateful("updateStateByKey", name, rule, numPartitions, initialRDD)
        return DStream(self._ssc, Derived([state], lambda _, advanced: advanced.contents()))

    def mapWithState(self, spec: StateSpec, *, name: str | None = None) -> "MapWithStateDStream":
        """What the spec's function returns for each (key, value), given the key's state."""
        if not isinstance(spec, StateSpec):
            raise TypeError("mapWithState needs a spec: mapWithState(StateSpec.function(f)).")
        rule = MapWithState(spec._function, spec._timeout, calling_site())
        state = self._stateful("mapWithState", name, rule, spec._partitions, spec._initial)
        return MapWithStateDStream(self._ssc, state)

    def toFrames(self, schema: Any) -> "FrameStream":
        """Dicts, tuples or single values as frames. A value that does not fit is an error."""
        from dstreams.streaming.frame_stream import frames_of_rows

        return frames_of_rows(self, schema)

    def _stateful(
        self,
        kind: str,
        name: str | None,
        rule: UpdateStateByKey | MapWithState,
        partitions: int | None,
        initial: RDD | Iterable[Any] | None,
    ) -> Stateful:
        partitioner = Partitioner(self._partitions(partitions))
        tables = Tables(partitioner, None if initial is None else self._ssc._as_rdd(initial))

        def prepare(rdd: RDD) -> tuple[Rule, list[RDD]]:
            return rule, [rdd._partitioned(partitioner)]

        return Stateful(self._template, kind, name, tables, prepare, [rule.function])


class MapWithStateDStream(DStream):
    def __init__(self, ssc: "StreamingContext", state: Stateful) -> None:
        state.reader = Derived([state], lambda _, advanced: advanced.emitted())
        super().__init__(ssc, state.reader)
        self._state = state

    def stateSnapshots(self) -> DStream:
        """Every (key, state) after each batch."""
        return DStream(self._ssc, Derived([self._state], lambda _, advanced: advanced.contents()))
