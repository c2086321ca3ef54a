"""The primitives that every RDD method is built from.

The RDD class is a chain of subclasses, one for each topic, which ends in `dstreams.rdd.rdd`.
"""

from types import GenericAlias
from typing import TYPE_CHECKING, Any, Self

from dstreams.engine.hashing import Partitioner
from dstreams.engine.lineage import Node
from dstreams.rdd import primitives

if TYPE_CHECKING:
    from dstreams.rdd.context import SparkContext


class Base:
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    _why_driver_only = "A task cannot use an RDD. Join with it, or collect it and broadcast that."

    def __init__(self, context: "SparkContext", node: Node) -> None:
        self.ctx = context
        self.node = node
        self._name: str | None = None

    @property
    def context(self) -> "SparkContext":
        return self.ctx

    @property
    def partitioner(self) -> Partitioner | None:
        """How keys are placed in partitions, if that is known."""
        return self.node.partitioner

    def id(self) -> int:
        return self.node.id

    def name(self) -> str | None:
        return self._name

    def setName(self, name: str) -> Self:
        self._name = name
        return self

    def getNumPartitions(self) -> int:
        return self.node.count

    def collect(self) -> list[Any]:
        """All the records, on the driver, in the order of their partitions."""
        return primitives.collect(self)

    def __repr__(self) -> str:
        return f"{self._name or 'RDD'}[{self.id()}] from {self.node.site}"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an RDD exists only on the driver")
