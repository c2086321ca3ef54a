"""The rule of `mapWithState`: it touches only the keys in the batch and those that time out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from operator import is_, is_not
from types import GenericAlias
from typing import Any

from dstreams.engine.task import Task
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.pipeline.rejects import Rejects, handle_failure
from dstreams.pipeline.sites import Site
from dstreams.state.table import Table
from dstreams.state.values import are_immutable, freeze_all, thaw
from dstreams.storage.pickles import loads

_ABSENT: Any = object()
_REMOVED: Any = object()
_EMIT_ROWS = 4096
_SAMPLED_KEYS = 64


class State:
    """The state of one key, valid during one call of the function."""

    __slots__ = ("_value",)
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(self) -> None:
        self._value = _ABSENT

    def exists(self) -> bool:
        return self._value is not _ABSENT and self._value is not _REMOVED

    def get(self) -> Any:
        value = self._value
        if value is _ABSENT or value is _REMOVED:
            raise LookupError("This key has no state. Check exists(), or use getOption().")
        return value

    def getOption(self) -> Any:
        """The state, or None if there is none."""
        value = self._value
        return None if value is _ABSENT or value is _REMOVED else value

    def update(self, newState: Any) -> None:
        if self._value is _REMOVED:
            raise ValueError(
                "The state was removed in this call. Update it or remove it, not both."
            )
        self._value = newState

    def remove(self) -> None:
        if self._value is _REMOVED:
            raise ValueError("The state was already removed in this call.")
        self._value = _REMOVED

    def isTimingOut(self) -> bool:
        """Whether this is the last call for an idle key. Its value is then None."""
        return False

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A State lasts for one call. Return or store state.get() instead.")


class _TimingOut(State):
    __slots__ = ()

    def update(self, newState: Any) -> None:
        raise ValueError("A key that is timing out cannot be updated. Check isTimingOut() first.")

    def remove(self) -> None:
        raise ValueError("A key that is timing out is removed anyway. Check isTimingOut() first.")

    def isTimingOut(self) -> bool:
        return True


@dataclass
class MapWithState:
    function: Callable[[Any, Any, State], Any]
    timeout: int | None
    site: Site
    layout = None

    def apply(self, task: Task, table: Table, time: int, *inputs: Flow) -> Chunks:
        rejects = task.new_rejects()
        touched: dict[Any, Any] = {}
        waiting: list[Any] = []
        for records in inputs[0].columns(self.site):
            if rejects:
                rejects.seen += len(records)
            emitted = self._call(records, touched, table.stored, rejects)
            # A result may refer to state that the key's next record changes. Such results wait
            # for the end of the batch, so that they do not depend on where chunks are cut.
            if waiting or (emitted and not are_immutable(_states(records.keys, touched))):
                waiting += emitted
            else:
                yield emitted
        yield waiting
        keys, values = list(touched), list(touched.values())
        removed = list(compress(keys, map(is_, values, repeat(_ABSENT))))
        if removed:
            kept = list(map(is_not, values, repeat(_ABSENT)))
            keys, values = list(compress(keys, kept)), list(compress(values, kept))
        frozen = freeze_all(values)
        stamp = None if self.timeout is None else time
        table.change(task, keys, frozen, removed, stamp, is_stored=frozen is values)
        if self.timeout is not None:
            idle = table.expiry.take_idle(time - self.timeout)
            for start in range(0, len(idle), _EMIT_ROWS):
                yield self._time_out(idle[start : start + _EMIT_ROWS], table.stored, rejects)
            table.change(task, (), (), idle)

    def _call(
        self, records: Any, touched: dict[Any, Any], stored: dict[Any, Any], rejects: Rejects | None
    ) -> list[Any]:
        """A state goes straight into `stored`, not yet frozen, while the CPU has that cached."""
        function, state, absent, removed = self.function, State(), _ABSENT, _REMOVED
        get = stored.get
        emitted = []
        for key, value in records:
            old = get(key, absent)
            state._value = held = loads(old) if type(old) is bytes and key not in touched else old
            try:
                result = function(key, value, state)
            except Exception as error:
                if not handle_failure(error, self.site, rejects, (key, value)):
                    raise
                # An update is undone. A change in place cannot always be, so it never is.
                state._value, result = held, None
            new = state._value
            if new is not absent and new is not removed:
                stored[key] = touched[key] = new
            elif old is not absent:
                del stored[key]
                touched[key] = absent
            if result is not None:
                emitted.append(result)
        return emitted

    def _time_out(
        self, keys: list[Any], stored: dict[Any, Any], rejects: Rejects | None
    ) -> list[Any]:
        state = _TimingOut()
        emitted = []
        for key in keys:
            state._value = thaw(stored[key])
            try:
                result = self.function(key, None, state)
            except Exception as error:
                error.add_note("The key was timing out, and so the value was None.")
                if handle_failure(error, self.site, rejects, (key, None)):
                    continue
                raise
            if result is not None:
                emitted.append(result)
        return emitted


def _states(keys: Sequence[Any], touched: dict[Any, Any]) -> list[Any]:
    """Those of a few keys. A job's states are of one kind, and looking at all costs a tenth."""
    return [state for state in map(touched.get, keys[-_SAMPLED_KEYS:]) if state is not _ABSENT]
