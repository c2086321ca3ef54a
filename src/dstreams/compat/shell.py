"""Importing this starts a session, with the names that Spark's interactive shell has."""

from dstreams.rdd.context import SparkContext
from dstreams.sql.context import SQLContext
from dstreams.sql.session import SparkSession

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
