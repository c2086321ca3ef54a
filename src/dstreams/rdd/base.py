"""The primitives that every RDD method is built from.

The RDD class is a chain of subclasses, one for each topic, which ends in `dstreams.rdd.rdd`.
"""

import contextlib
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Self

from dstreams.engine.blocks import BlocksMissing, read_blocks
from dstreams.engine.failures import keep_users_frames
from dstreams.engine.hashing import Partitioner
from dstreams.engine.lineage import Code, Node, Outputs, Recipe, Stage
from dstreams.engine.memory import collector_paused
from dstreams.engine.operators import Apply, Store
from dstreams.engine.recipes import Aligned, Shuffled
from dstreams.engine.task import StageOutput
from dstreams.errors import DamagedDataError
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.steps import Step
from dstreams.sites import calling_site

if TYPE_CHECKING:
    from dstreams.rdd.context import SparkContext

_READS_OF_A_RESULT = 4


class Base:
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    _why_driver_only = "A task cannot use an RDD. Join with it, or collect it and broadcast that."

    def __init__(self, context: "SparkContext", node: Node) -> None:
        self.ctx = context
        self._node = node
        self._name: str | None = None

    @property
    def context(self) -> "SparkContext":
        return self.ctx

    @property
    def partitioner(self) -> Partitioner | None:
        """How keys are placed in partitions, if that is known."""
        return self._node.partitioner

    def id(self) -> int:
        return self._node.id

    def name(self) -> str | None:
        return self._name

    def setName(self, name: str) -> Self:
        self._name = name
        return self

    def getNumPartitions(self) -> int:
        return self._node.count

    def collect(self) -> list[Any]:
        """All the records, on the driver, in the order of their partitions."""
        return self._collect()

    def __repr__(self) -> str:
        return f"{self._name or 'RDD'}[{self.id()}] from {self._node.site}"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an RDD exists only on the driver")

    def _from(self, recipe: Recipe, partitioner: Partitioner | None = None) -> Self:
        return type(self)(self.ctx, Node(recipe, calling_site(), partitioner))

    def _then(self, code: Code, keeps_keys: bool = False, others: Sequence["Base"] = ()) -> Self:
        """Apply code to each partition, and to the matching partition of the others."""
        parents = [self._frozen(), *(o._frozen() for o in others)] if others else [self._node]
        return self._from(Aligned(parents, code), self.partitioner if keeps_keys else None)

    def _step(self, kind: type[Step], function: Callable[[Any], Any], keeps_keys: bool) -> Self:
        return self._then(kind(checked_function(function), calling_site()), keeps_keys)

    def _shuffle(
        self, sink: StageOutput, count: int, partitioner: Partitioner | None = None
    ) -> Self:
        packed = self.ctx._driver.packer.pack_code(sink, calling_site())
        stage = Stage(self._frozen(), packed, is_repeatable=True)
        return self._from(Shuffled(stage, count), partitioner)

    def _frozen(self) -> Node:
        """The node, with its functions pickled as they are now."""
        self._node.freeze(self.ctx._driver.packer)
        return self._node

    def _collect(self, indexes: Sequence[int] | None = None) -> list[Any]:
        with contextlib.suppress(BlocksMissing, KeyError):
            if (cache := self._node.cache) is not None and cache.is_complete:
                return _records(cache, range(cache.count) if indexes is None else indexes)
        stage = Stage(self._frozen(), Store(), indexes and list(dict.fromkeys(indexes)))
        for _ in range(_READS_OF_A_RESULT):
            try:
                self.ctx._complete([stage])
            except Exception as error:
                keep_users_frames(error)
                raise
            try:
                return _records(stage, indexes or stage.indexes)
            except BlocksMissing as missing:  # As when a node is lost just after its task.
                stage.lose(lost := missing.paths)
        raise DamagedDataError(f"{min(lost)} was removed before it was read. Run the action again.")

    def _summaries(
        self, summarise: Callable[[Flow], Any], indexes: Sequence[int] | None = None
    ) -> list[Any]:
        """One value for each partition."""
        return self._then(Apply(partial(_summary, summarise), calling_site()))._collect(indexes)

    def _counts(self) -> Self:
        """The number of records in each partition."""
        return self._then(Apply(partial(_summary, Flow.count), calling_site()))

    def _partition_count(self, requested: int | None, *others: "Base") -> int:
        """The number of partitions after a shuffle."""
        if requested is not None:
            return checked_count(requested)
        inherited = sum(rdd.getNumPartitions() for rdd in (self, *others))
        return self.ctx._shuffle_partitions or inherited or 1


def _records(outputs: Outputs, indexes: Sequence[int]) -> list[Any]:
    records: list[Any] = []
    with collector_paused():
        for chunk in read_blocks([block for index in indexes for block in outputs.values[index]]):
            records += chunk
    return records


def _summary(summarise: Callable[[Flow], Any], index: int, flow: Flow) -> Iterable[list[Any]]:
    return [[summarise(flow)]]


def checked_function(function: Any) -> Any:
    if not callable(function):
        raise TypeError(f"{calling_site().operator} needs a function, and was given {function!r}.")
    return function


def checked_count(partitions: int) -> int:
    if operator.index(partitions) < 1:
        raise ValueError(f"The number of partitions must be 1 or more, not {partitions}.")
    return operator.index(partitions)
