"""The half of a DataFrame that gives rows out. The first action runs the plan, once."""

from collections.abc import Callable, Iterator
from datetime import tzinfo
from functools import cached_property
from typing import Any, NoReturn, Self
from zoneinfo import ZoneInfo

from dstreams.rdd.rdd import RDD
from dstreams.sql.display import schema_text, table_text
from dstreams.sql.duck import plans
from dstreams.sql.duck.arrays import to_pandas, to_rows
from dstreams.sql.duck.schemas import spark_type
from dstreams.sql.errors import no_structured_streaming, not_in_dstreams
from dstreams.sql.json_rows import row_to_json
from dstreams.sql.row import Row
from dstreams.sql.session import SparkSession
from dstreams.sql.types import StructField, StructType


def _spellings_of(table: Any) -> dict[str, str]:
    spellings: dict[str, str] = {}
    for place, name in enumerate(table.column_names):
        key = name.lower()
        spellings[f"{key}#{place}" if key in spellings else key] = name
    return spellings


class Results:
    """Starts from either a table or a plan, and makes the other when it is needed."""

    isStreaming = False
    _why_driver_only = "A task cannot use a DataFrame. Collect it and broadcast the rows."

    def __init__(
        self,
        spark: SparkSession,
        table: Any = None,
        plan: Any = None,
        spellings: dict[str, str] | None = None,
    ) -> None:
        self.sparkSession = spark
        # From a name in the plan to the name that the user sees.
        self._spellings = spellings or {}
        if table is None:
            self._plan = plan
        else:
            self._table = table
            self._spellings = _spellings_of(table)

    @cached_property
    def _plan(self) -> Any:
        return plans.scan(self._table, list(self._spellings))

    @cached_property
    def _table(self) -> Any:
        return plans.execute(self._plan, self.sparkSession._time_zone).rename_columns(self.columns)

    @property
    def _zone(self) -> tzinfo | None:
        name = self.sparkSession._time_zone
        return ZoneInfo(name) if name else None

    @property
    def columns(self) -> list[str]:
        if "_table" in vars(self):
            return list(self._table.column_names)
        return [self._spellings.get(name.lower(), name) for name in self._plan._columns]

    @property
    def schema(self) -> StructType:
        fields = self._table.schema
        return StructType([StructField(f.name, spark_type(f.type), f.nullable) for f in fields])

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(field.name, field.dataType.simpleString()) for field in self.schema]

    def printSchema(self, level: int | None = None) -> None:
        print(schema_text(self.schema, level))

    def show(self, n: int = 20, truncate: bool | int = True, vertical: bool = False) -> None:
        rows = to_rows(self._table.slice(0, max(n, 0)), self._zone, to_show=True)
        limit = 20 if truncate is True else int(truncate)
        print(table_text(self.columns, rows, self.count() > len(rows), limit, vertical))

    def collect(self) -> list[Row]:
        return to_rows(self._table)

    def take(self, num: int) -> list[Row]:
        return to_rows(self._table.slice(0, num))

    def tail(self, num: int) -> list[Row]:
        return to_rows(self._table.slice(max(self.count() - num, 0)))

    def head(self, n: int | None = None) -> Any:
        return self.first() if n is None else self.take(n)

    def first(self) -> Row | None:
        return next(iter(self.take(1)), None)

    def count(self) -> int:
        return len(self._table)

    def isEmpty(self) -> bool:
        return not self.count()

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Row]:
        return iter(self.collect())

    def toPandas(self) -> Any:
        return to_pandas(self._table, self._zone)

    def toArrow(self) -> Any:
        return self._table

    @cached_property
    def rdd(self) -> RDD:
        return self.sparkSession.sparkContext.parallelize(self.collect())

    def toJSON(self) -> RDD:
        return self.rdd.map(row_to_json)

    def foreach(self, f: Callable[[Row], object]) -> None:
        self.rdd.foreach(f)

    def foreachPartition(self, f: Callable[[Iterator[Row]], object]) -> None:
        self.rdd.foreachPartition(f)

    def createOrReplaceTempView(self, name: str) -> None:
        self.sparkSession.catalog.add_view(name, self._snapshot(), replace=True)

    registerTempTable = createOrReplaceTempView

    def createTempView(self, name: str) -> None:
        self.sparkSession.catalog.add_view(name, self._snapshot(), replace=False)

    def cache(self) -> Self:
        """Compute the rows now, and let go of whatever they were computed from."""
        self._spellings = _spellings_of(self._table)
        if "_plan" in vars(self):
            self._plan = plans.scan(self._table, list(self._spellings), self._plan.branch_id)
        return self

    def _snapshot(self) -> Self:
        return type(self)(self.sparkSession, table=self._table)

    def persist(self, storageLevel: object = None) -> Self:
        return self.cache()

    def localCheckpoint(self, eager: bool = True) -> Self:
        return self.cache()

    checkpoint = localCheckpoint

    def unpersist(self, blocking: bool = False) -> Self:
        return self

    @property
    def write(self) -> NoReturn:
        raise not_in_dstreams("DataFrame.write")

    @property
    def writeStream(self) -> NoReturn:
        raise no_structured_streaming("writeStream")

    def __repr__(self) -> str:
        return f"DataFrame[{', '.join(f'{name}: {kind}' for name, kind in self.dtypes)}]"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a DataFrame exists only on the driver")
