"""The newest session, for the functions that are not given one."""

from typing import TYPE_CHECKING

from dstreams.rdd.context import SparkContext

if TYPE_CHECKING:
    from dstreams.sql.session import SparkSession

newest: "SparkSession | None" = None


def session_if_any() -> "SparkSession | None":
    return newest if newest and newest.sparkContext is SparkContext.active() else None


def session() -> "SparkSession":
    if spark := session_if_any():
        return spark
    raise RuntimeError("There is no SparkSession. Call SparkSession.builder.getOrCreate().")
