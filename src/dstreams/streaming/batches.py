"""Runs and commits one batch after another."""

from collections.abc import Callable
from typing import Any

from dstreams.checkpoint.run import Operator, Run
from dstreams.pipeline.sites import on_behalf_of
from dstreams.rdd.context import SparkContext
from dstreams.sources.contract import Source
from dstreams.streaming.graph import Batch, Graph, Input


class Batches:
    def __init__(self, context: SparkContext, graph: Graph, run: Run, now: int) -> None:
        self._context = context
        self._graph = graph
        self._run = run
        self._templates = graph.in_use()
        self.sources = [t.source for t in self._templates if isinstance(t, Input)]
        self._zero = now - now % graph.interval
        self.next_time = self._zero + graph.interval

    def plan(self) -> dict[Source, Any]:
        return {source: source.plan() for source in self.sources}

    def run(self, plans: dict[Source, Any]) -> None:
        batch = Batch(self._context, self._run, self.next_time, self.next_time - self._zero, plans)
        try:
            self._commit(batch)
        except Exception as error:
            error.add_note(f"In the batch of {batch.datetime}, which was not committed.")
            raise
        self.next_time += self._graph.interval

    def run_until_dry(self, is_stopping: Callable[[], bool]) -> None:
        """Run batches back to back while there is input, and until every window has shown it."""
        last = 0
        while not is_stopping():
            plans = self.plan()
            elapsed = self.next_time - self._zero
            if any(plan is not None for plan in plans.values()):
                last = max(-(-elapsed // t.slide) * t.slide for t in self._templates)
            if elapsed > last:
                return
            self.run(plans)

    def _commit(self, batch: Batch) -> None:
        # 1. Log the plan.
        self._run.log_plan(batch.time, list(batch.plans.values()))
        # 2. Run the outputs, and then the stateful stages that none of them has read.
        self._make_all(batch)
        if not all(stage.is_complete for stage in batch.due):
            self._context._driver.complete(batch.due)
        # 3. Write the manifest. This is the commit.
        positions = [source.position() for source in self.sources] if self._run.durable else []
        operators = [Operator(t.kind, t.name, t.parts()) for t in self._templates if t.kind]
        self._run.commit(batch.time, positions, operators)
        # 4. Release what no later batch needs.
        for stage in batch.due:
            stage.seal()
        self._forget(batch.time)

    def _make_all(self, batch: Batch) -> None:
        for template in self._templates:
            inputs = [parent.made.get(batch.time) for parent in template.parents]
            made = on_behalf_of(template.site, template.make, batch, *inputs)
            if made is not None:
                for action in template.afterwards:
                    action(batch, made)
                template.made[batch.time] = made

    def _forget(self, time: int) -> None:
        for template in self._templates:
            oldest = time - max(self._graph.remember, template.slide)
            while template.made and (first := next(iter(template.made))) <= oldest:
                del template.made[first]
