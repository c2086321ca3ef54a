"""Rules whose output is the whole table. They log only the keys whose state changes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any

from dstreams.engine.task import Task
from dstreams.pipeline.chunks import Grouped, Pairs
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.loops import Chunks
from dstreams.sites import Site
from dstreams.state.table import Table
from dstreams.state.values import freeze, freeze_all, is_same, thaw
from dstreams.storage.pickles import loads


@dataclass
class UpdateStateByKey:
    """Calls `function(values, state)` for every key, given pairs of a key and its new values."""

    function: Callable[[list[Any], Any], Any]
    site: Site
    timeout = None
    layout = None

    def apply(self, task: Task, table: Table, time: int, *inputs: Flow) -> Chunks:
        arrived = _values_by_key(inputs[0].groups(self.site))
        for stored in table.fetch_all(task):
            self._update(task, table, stored.items(), arrived)
        new_keys = iter(list(arrived))
        while some := list(islice(new_keys, table.keys_at_once(task))):
            self._update(task, table, zip(some, repeat(None)), arrived)
            table.make_room(task)
        yield from ()

    def _update(
        self,
        task: Task,
        table: Table,
        held: Iterable[tuple[Any, Any]],
        arrived: dict[Any, list[Any]],
    ) -> None:
        """The keys take their values out of `arrived`."""
        function, stored = self.function, table.stored
        keys, states, removed = [], [], []
        take = arrived.pop
        try:
            for key, old in held:
                values = take(key, None) or []
                new = function(values, loads(old) if type(old) is bytes else old)
                if new is None:
                    if key in stored:
                        removed.append(key)
                elif new is not old:
                    new = new if type(new) is int else freeze(new)
                    if new != old or not is_same(new, old):
                        keys.append(key)
                        states.append(new)
        except Exception as error:
            self.site.blame(error, (key, values))
            raise
        table.change(task, keys, states, removed)


def _values_by_key(chunks: Iterable[Pairs | Grouped]) -> dict[Any, list[Any]]:
    arrived: dict[Any, list[Any]] = {}
    for chunk in chunks:
        if isinstance(chunk, Grouped):
            for key, values in zip(chunk.keys, chunk.values, strict=True):
                arrived.setdefault(key, []).extend(values)
            continue
        if not arrived:
            # After a reduction, one chunk has each key once.
            arrived = dict(zip(chunk.keys, [[value] for value in chunk.values], strict=True))
            if len(arrived) == len(chunk):
                continue
            arrived = {}
        for key, value in chunk:
            if key in arrived:
                arrived[key].append(value)
            else:
                arrived[key] = [value]
    return arrived


@dataclass
class SlideWindow:
    """Takes the values that leave a window out of each key's total, then adds those that enter."""

    add: Callable[[Any, Any], Any]
    subtract: Callable[[Any, Any], Any]
    keep: Callable[[tuple[Any, Any]], object] | None
    timeout = None
    layout = None

    def apply(self, task: Task, table: Table, time: int, *inputs: Flow) -> Chunks:
        leaving, entering = (list(flow.rows()) for flow in inputs)
        table.fetch(key for key, _ in chain(leaving, entering))
        stored = table.stored
        totals = {k: self.subtract(thaw(stored[k]), v) for k, v in leaving if k in stored}
        for key, value in entering:
            if key in totals:
                totals[key] = self.add(totals[key], value)
            else:
                totals[key] = self.add(thaw(stored[key]), value) if key in stored else value
        unwanted = [pair[0] for pair in totals.items() if not self.keep(pair)] if self.keep else []
        for key in unwanted:
            del totals[key]
        removed = [key for key in unwanted if key in stored]
        table.change(task, list(totals), freeze_all(list(totals.values())), removed)
        yield from ()
