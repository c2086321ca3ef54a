"""Importing this starts a session, with the names that Spark's interactive shell has."""

from dstreams.compat.sql.context import SQLContext
from dstreams.compat.sql.session import SparkSession
from dstreams.rdd.context import SparkContext

spark = SparkSession.builder.getOrCreate()
sc = spark.sparkContext
sql = spark.sql
sqlContext = sqlCtx = SQLContext.getOrCreate(sc)
version = sc.version

__all__ = [
    "SQLContext",
    "SparkContext",
    "SparkSession",
    "sc",
    "spark",
    "sql",
    "sqlContext",
    "sqlCtx",
    "version",
]
