"""`spark.read`, for JSON. Workers parse it, and the driver finds the types that fit all of it."""

import os
from functools import partial
from typing import Any, Self

import pyarrow as pa

from dstreams.rdd.rdd import RDD
from dstreams.sql import types as t
from dstreams.sql.duck.arrays import to_table
from dstreams.sql.duck.dataframe import DataFrame
from dstreams.sql.errors import not_in_dstreams
from dstreams.sql.json_rows import CORRUPT, fitted, object_type, parse_objects
from dstreams.sql.session import SparkSession

_MODES = ("PERMISSIVE", "DROPMALFORMED", "FAILFAST")
_OPTIONS = ("mode", "multiline", "samplingratio", "inferschema", "header")
_OTHER_FORMATS = ("csv", "jdbc", "orc", "parquet", "text", "xml")


class DataFrameReader:
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._format = "parquet"
        self._schema: Any = None
        self._options: dict[str, str] = {}

    def format(self, source: str) -> Self:
        self._format = source.lower()
        return self

    def schema(self, schema: Any) -> Self:
        self._schema = t.as_type(schema)
        if not isinstance(self._schema, t.StructType):
            raise TypeError(f"The schema must name its columns, and is {schema!r}.")
        return self

    def option(self, key: str, value: Any) -> Self:
        return self.options(**{key: value})

    def options(self, **options: Any) -> Self:
        self._options |= {k.lower(): str(v).upper() for k, v in options.items() if v is not None}
        return self

    def table(self, tableName: str) -> Any:
        return self._spark.table(tableName)

    def load(
        self, path: Any = None, format: str | None = None, schema: Any = None, **options: Any
    ) -> DataFrame:
        if (source := format or self._format).lower() != "json":
            raise _other_format(source)
        return self.json(path, schema, **options)

    def json(self, path: Any, schema: Any = None, **options: Any) -> DataFrame:
        """`path` is a path, a list of paths, or an RDD of JSON texts."""
        self.options(**options)
        schema = self._schema if schema is None else self.schema(schema)._schema
        if unknown := [key for key in self._options if key not in _OPTIONS]:
            raise not_in_dstreams(f"the JSON option {unknown[0]}")
        if (mode := self._options.get("mode", _MODES[0])) not in _MODES:
            raise ValueError(f"The mode is {mode}. Use one of {', '.join(_MODES)}.")
        if mode == "PERMISSIVE" and schema is not None and CORRUPT not in schema.names:
            mode = "FAILFAST"
        objects = self._texts(path).mapPartitions(partial(parse_objects, mode)).collect()
        if schema is None:
            schema = object_type(objects)
        if not len(schema) and not objects:
            return DataFrame(self._spark, table=pa.table({}))
        columns = [fitted([o.get(f.name) for o in objects], f.dataType) for f in schema]
        return DataFrame(self._spark, table=to_table(columns, schema))

    def _texts(self, path: Any) -> RDD:
        if isinstance(path, RDD):
            return path
        sc = self._spark.sparkContext
        paths = map(os.fspath, path if isinstance(path, list) else [path])
        if self._options.get("multiline") == "TRUE":
            return sc.union([sc.wholeTextFiles(name).values() for name in paths])
        return sc.union([sc.textFile(name) for name in paths])

    def __getattr__(self, name: str) -> Any:
        raise _other_format(name) if name in _OTHER_FORMATS else AttributeError(name)


def _other_format(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"spark.read reads JSON, and not {name}. Read it with pandas or sc.textFile, and pass "
        "that to createDataFrame."
    )
