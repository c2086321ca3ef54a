"""The classes of `pyspark.sql`. Each loads when it is used, since it brings Polars with it."""

from importlib import import_module
from typing import Any

from dstreams.compat.standins import lazy_class


def _lazy(module: str, name: str) -> Any:
    def find() -> Any:
        return getattr(import_module(f"dstreams.sql.{module}"), name)

    return lazy_class("pyspark.sql", name, find)


Column = _lazy("column", "Column")
DataFrame = _lazy("dataframe", "DataFrame")
DataFrameNaFunctions = _lazy("nulls", "DataFrameNaFunctions")
DataFrameReader = _lazy("io.reader", "DataFrameReader")
DataFrameStatFunctions = _lazy("statistics", "DataFrameStatFunctions")
DataFrameWriter = _lazy("io.writer", "DataFrameWriter")
GroupedData = _lazy("grouped", "GroupedData")
Window = _lazy("window", "Window")
WindowSpec = _lazy("window", "WindowSpec")
