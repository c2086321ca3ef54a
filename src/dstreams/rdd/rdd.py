"""The RDD class."""

import importlib
from typing import Any

from dstreams.rdd.jvm_only import JvmOnlyRDD
from dstreams.rdd.saving import Saving
from dstreams.rdd.transformations import IndexedFunction, PartitionFunction


class RDD(Saving, JvmOnlyRDD):
    """An immutable dataset in partitions.

    Transformations are lazy. An RDD remembers how it derives from its parents, so a lost
    partition is computed again instead of being kept twice.
    """

    def barrier(self) -> "RDDBarrier":
        return RDDBarrier(self)

    def toDF(self, schema: Any = None, sampleRatio: float | None = None) -> Any:
        """The records as a DataFrame. Needs the `sql` extra."""
        # By name, because SQL is a layer above this one.
        sql = importlib.import_module("dstreams.sql")
        return sql.to_dataframe(self, schema, sampleRatio)


class RDDBarrier:
    """Runs its function as ordinary tasks, which need not start together."""

    def __init__(self, rdd: RDD) -> None:
        self.rdd = rdd

    def mapPartitions(self, f: PartitionFunction, preservesPartitioning: bool = False) -> RDD:
        return self.rdd.mapPartitions(f, preservesPartitioning)

    def mapPartitionsWithIndex(
        self, f: IndexedFunction, preservesPartitioning: bool = False
    ) -> RDD:
        return self.rdd.mapPartitionsWithIndex(f, preservesPartitioning)
