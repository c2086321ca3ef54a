"""SQL inside `foreachRDD`, under PySpark's names."""

from importlib import import_module
from typing import Any

from dstreams.sql.catalog import Catalog, UDFRegistration
from dstreams.sql.context import HiveContext, SQLContext
from dstreams.sql.row import Row
from dstreams.sql.session import SparkSession
from dstreams.sql.standins import from_extra, not_in_dstreams, refuse_names

Column = from_extra("columns", "Column")
DataFrame = from_extra("dataframe", "DataFrame")
DataFrameNaFunctions = from_extra("nulls", "DataFrameNaFunctions")
DataFrameReader = from_extra("reader", "DataFrameReader")
DataFrameWriter = refuse_names(__name__, not_in_dstreams)("DataFrameWriter")
GroupedData = from_extra("grouping", "GroupedData")
Window = from_extra("columns", "Window")
WindowSpec = from_extra("columns", "WindowSpec")

__all__ = [
    "Catalog",
    "Column",
    "DataFrame",
    "DataFrameNaFunctions",
    "DataFrameReader",
    "DataFrameWriter",
    "GroupedData",
    "HiveContext",
    "Row",
    "SQLContext",
    "SparkSession",
    "UDFRegistration",
    "Window",
    "WindowSpec",
]


def __getattr__(name: str) -> Any:
    # In PySpark, `import pyspark.sql` is enough to reach these.
    if name in ("dataframe", "functions", "session", "types", "utils", "window"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
