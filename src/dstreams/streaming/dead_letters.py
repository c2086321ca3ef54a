"""Sends the records that users' functions fail on to a sink, with the batch that they were in."""

from collections import Counter
from functools import partial
from typing import Any

from dstreams.engine.task import RejectsByStep
from dstreams.errors import InputError
from dstreams.pipeline.rejects import letter
from dstreams.sinks.contract import Sink
from dstreams.streaming.graph import Batch, Graph
from dstreams.streaming.saving import SinkOutput

# In a small batch a few bad records are a large share, and no sign that the job is broken.
ALWAYS_ALLOWED = 100
_REPORTED_MILLISECONDS = 60_000


class DeadLetters(SinkOutput):
    def __init__(self, graph: Graph, sink: Sink, max_share: float) -> None:
        if not 0 <= max_share <= 1:
            raise ValueError(f"maxShare is {max_share}. Give a share from 0 to 1, such as 0.1.")
        super().__init__(graph, [], sink)
        self.traits = (*self.traits, "dead letters")
        self._max_share = max_share
        # When each step and partition with letters was last computed.
        self._reported: dict[tuple[int, int], int] = {}

    def make(self, batch: Batch, *inputs: Any) -> None:
        """Nothing yet: any task of the batch may still add letters."""

    def stage_letters(self, batch: Batch, rejects: RejectsByStep) -> list[dict[str, Any]]:
        seen: Counter[int] = Counter()
        by_step: dict[int, list[dict[str, Any]]] = {}
        for (step, partition), found in sorted(rejects.items()):
            # A remembered batch, or a static RDD, fails on the same records each time it is read.
            if (step, partition) not in self._reported:
                seen[step] += found.seen
                by_step.setdefault(step, []).extend(found.letters)
        oldest = batch.time - self.graph.remember - _REPORTED_MILLISECONDS
        self._reported.update((key, batch.time) for key, found in rejects.items() if found.letters)
        self._reported = {key: time for key, time in self._reported.items() if time >= oldest}
        for step, letters in by_step.items():
            if (
                len(letters) > max(ALWAYS_ALLOWED, self._max_share * seen[step])
                and self._max_share < 1
            ):
                first = letters[0]
                raise InputError(
                    f"{first['operator']} failed on {len(letters):,} records of {seen[step]:,}, "
                    f"over the share of {self._max_share:g} that may be dead letters. The first "
                    f"was {first['record']!r:.200}: {first['error']:.300}. Fix the function or "
                    "the input, or raise maxShare."
                )
        time = batch.datetime.isoformat()
        if stamped := [{**one, "batch": time} for letters in by_step.values() for one in letters]:
            self.stage(batch, batch.context.parallelize(stamped, 1))
        return stamped

    def stage_unpublished(self, batch: Batch, sinks: list[SinkOutput]) -> None:
        """Take over the committed output that these sinks could not publish."""
        time = batch.datetime.isoformat()
        letters = [
            staged.map(partial(_as_letter, str(sink.site), time))
            for sink in sinks
            if (staged := sink.take_staged(batch.context))
        ]
        if letters:
            self.stage(batch, batch.context.union(letters))


def _as_letter(operator: str, time: str, record: Any) -> dict[str, Any]:
    error = "The sink could not publish the batch. It may have taken some of its records."
    return {**letter(record, error, operator, None), "batch": time}
