"""The classes of `pyspark.sql` that need the `sql` extra. Importing one does not load it."""

from typing import Any

from dstreams.compat.standins import lazy_class, refusing_class
from dstreams.sql.errors import not_in_dstreams
from dstreams.sql.extra import load


def _from_extra(module: str, name: str) -> Any:
    return lazy_class("pyspark.sql", name, lambda: getattr(load(module), name))


Column = _from_extra("columns", "Column")
DataFrame = _from_extra("dataframe", "DataFrame")
DataFrameNaFunctions = _from_extra("nulls", "DataFrameNaFunctions")
DataFrameReader = _from_extra("reader", "DataFrameReader")
GroupedData = _from_extra("grouping", "GroupedData")
Window = _from_extra("columns", "Window")
WindowSpec = _from_extra("columns", "WindowSpec")
DataFrameWriter = refusing_class(
    "pyspark.sql", "DataFrameWriter", lambda: not_in_dstreams("pyspark.sql.DataFrameWriter")
)
