"""SQL inside `foreachRDD`. Only the `duck` package needs the `sql` extra, and it loads on use."""

from typing import Any


def to_dataframe(rdd: Any, schema: Any = None, sampleRatio: float | None = None) -> Any:
    """`RDD.toDF`."""
    from dstreams.sql.session import SparkSession

    return SparkSession(rdd.context).createDataFrame(rdd, schema, sampleRatio)
