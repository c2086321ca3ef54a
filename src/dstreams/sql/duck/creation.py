"""`createDataFrame`: records become one Arrow table, on the driver."""

import sys
from typing import Any

from dstreams.rdd.rdd import RDD
from dstreams.sql.duck.arrays import to_table
from dstreams.sql.duck.dataframe import DataFrame
from dstreams.sql.duck.schemas import infer_schema
from dstreams.sql.records import Columns, joined, own_names, to_columns
from dstreams.sql.session import SparkSession
from dstreams.sql.types import DataType, StructType, as_type


def create_dataframe(spark: SparkSession, data: Any, schema: Any) -> DataFrame:
    if isinstance(data, DataFrame):
        raise TypeError("The data is a DataFrame already.")
    if isinstance(schema, str):
        schema = as_type(schema)
    if isinstance(schema, StructType):
        columns = joined(_runs(data), schema.names, "places")
    elif isinstance(schema, DataType):
        columns = [data.collect() if isinstance(data, RDD) else list(data)]
        schema = StructType().add("value", schema)
    else:
        names, columns = _named_columns(_runs(data), list(schema or ()))
        schema = infer_schema(names, columns)
    return DataFrame(spark, table=to_table(columns, schema))


def _runs(data: Any) -> list[Columns]:
    if isinstance(data, RDD):
        return data.mapPartitions(to_columns).collect()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        values = [c.astype(object).where(c.notna(), None).tolist() for _, c in data.items()]
        return [Columns(tuple(map(str, data.columns)), False, values, len(data))]
    return to_columns(data)


def _named_columns(runs: list[Columns], given: list[Any]) -> tuple[list[str], list[list[Any]]]:
    if not all(isinstance(name, str) for name in given):
        raise TypeError(f"A schema is a StructType, text or a list of names, and not {given!r}.")
    if not runs:
        raise ValueError("The RDD is empty, so it has no column types. Give a schema with types.")
    names = own_names(runs)
    if len(given) > len(names):
        raise ValueError(f"The rows have {len(names)} fields, too few for the names {given}.")
    if runs[0].by_name and set(given) == set(names):
        names = given
    return [*given, *names[len(given) :]], joined(runs, names, "names")
