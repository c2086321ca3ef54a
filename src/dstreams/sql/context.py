"""`SQLContext` and `HiveContext`: the older names for a SparkSession."""

from typing import Any, Self

from dstreams.rdd.context import SparkContext
from dstreams.sql.session import SparkSession

_SHARED = {"createDataFrame", "range", "read", "readStream", "sql", "streams", "table", "udf"}
_OF_CATALOG = {"cacheTable", "clearCache", "uncacheTable"}


class SQLContext:
    _why_driver_only = "A task cannot use an SQLContext. Run SQL in foreachRDD or transform."

    def __init__(
        self, sparkContext: SparkContext, sparkSession: SparkSession | None = None
    ) -> None:
        # Scripts also pass a SparkSession as the first argument, and PySpark lets them.
        given = sparkContext if isinstance(sparkContext, SparkSession) else sparkSession
        self.sparkSession = given or SparkSession(sparkContext)
        self._sc = self.sparkSession.sparkContext

    @classmethod
    def getOrCreate(cls, sc: SparkContext) -> Self:
        return cls(sc)

    def setConf(self, key: str, value: Any) -> None:
        self.sparkSession.conf.set(key, value)

    def getConf(self, key: str, defaultValue: str | None = None) -> Any:
        return self.sparkSession.conf.get(key, defaultValue)

    def registerDataFrameAsTable(self, df: Any, tableName: str) -> None:
        df.createOrReplaceTempView(tableName)

    def dropTempTable(self, tableName: str) -> None:
        self.sparkSession.catalog.dropTempView(tableName)

    def tableNames(self) -> list[str]:
        return [table.name for table in self.sparkSession.catalog.listTables()]

    def registerFunction(self, name: str, f: Any, returnType: Any = None) -> Any:
        return self.sparkSession.udf.register(name, f, returnType)

    def __getattr__(self, name: str) -> Any:
        if name in _SHARED:
            return getattr(self.sparkSession, name)
        if name in _OF_CATALOG:
            return getattr(self.sparkSession.catalog, name)
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")


class HiveContext(SQLContext):
    """There is no Hive: its only tables are temporary views."""
