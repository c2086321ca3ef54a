"""Finds out what lifting does with the steps of a running job's stages."""

import logging
import time
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

from dstreams.engine.closures import Blob
from dstreams.engine.driver import Driver
from dstreams.engine.explanation import fused_runs, verdicts_on
from dstreams.engine.lineage import Node
from dstreams.engine.recipes import Aligned
from dstreams.monitoring.records import StageRun
from dstreams.monitoring.words import shown

_MOST_KNOWN = 512
# A function that captures a changing value is another pickle in every batch.
_SECONDS_BETWEEN_REVIEWS = 60


class _Question(NamedTuple):
    stage: StageRun
    keys: tuple[Any, ...]
    # The id of each step, and a node with its function but no lineage, which would hold blocks.
    runs: list[list[tuple[int, Node]]]


class Lifted:
    """Only a worker can tell, so one is asked after a batch that had stages of a new kind."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        # By the sites of a stage's nodes, and also by those together with their functions.
        self._known: OrderedDict[Any, list[str]] = OrderedDict()
        self._questions: list[_Question] = []
        self._review_at = 0.0

    def look_up(self, stage: StageRun, nodes: Sequence[Node]) -> None:
        sites = tuple([node.site for node in nodes])
        codes = [node.recipe.operator(0) for node in nodes if isinstance(node.recipe, Aligned)]
        exact = sites, *[code.id for code in codes if isinstance(code, Blob)]
        if known := self._known.get(exact):
            stage.lifting = known
            return
        stage.lifting = self._known.get(sites, [])
        is_new = not stage.lifting and len(self._known) < _MOST_KNOWN
        if is_new or time.monotonic() >= self._review_at:
            runs = fused_runs(nodes[-1])
            detached = [[(node.id, _detached(node)) for node in run] for run in runs]
            self._questions.append(_Question(stage, (sites, exact), detached))

    def settle(self) -> None:
        """Runs a job if there are open questions, so call it between batches."""
        questions, self._questions = self._questions, []
        if not questions:
            return
        if time.monotonic() >= self._review_at:
            self._review_at = time.monotonic() + _SECONDS_BETWEEN_REVIEWS
        runs = [tuple(node for _, node in run) for question in questions for run in question.runs]
        try:
            answers = iter(verdicts_on(self._driver, runs))
        except Exception:
            logging.getLogger("dstreams").debug("Cannot tell what is lifted.", exc_info=True)
            answers = iter([[""] * len(run) for run in runs])
        for stage, keys, its_runs in questions:
            said = {
                id: shown(verdict)
                for run in its_runs
                for (id, _), verdict in zip(run, next(answers), strict=True)
            }
            stage.lifting = [said.get(rdd.id, "") for rdd in stage.rdds]
            self._known.update(dict.fromkeys(keys, stage.lifting))
        while len(self._known) > _MOST_KNOWN:
            self._known.popitem(last=False)


def _detached(node: Node) -> Node:
    code = node.recipe.operator(0)
    assert code is not None
    return Node(Aligned([], code), node.site)
