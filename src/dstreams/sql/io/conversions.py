"""Between Spark's types and what files hold."""

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Options, Typed, run
from dstreams.sql.errors import not_in_dstreams
from dstreams.sql.values import field_keys, polars_type

_PLAIN: dict[type[pl.DataType], t.DataType] = {
    pl.String: t.STRING,
    pl.Categorical: t.STRING,
    pl.Enum: t.STRING,
    pl.Binary: t.BINARY,
    pl.Boolean: t.BOOLEAN,
    pl.Int8: t.BYTE,
    pl.Int16: t.SHORT,
    pl.Int32: t.INT,
    pl.Int64: t.LONG,
    pl.UInt8: t.SHORT,
    pl.UInt16: t.INT,
    pl.UInt32: t.LONG,
    pl.UInt64: t.DecimalType(20, 0),
    pl.Float32: t.FLOAT,
    pl.Float64: t.DOUBLE,
    pl.Date: t.DATE,
    pl.Null: t.VOID,
}


def cast_series(values: pl.Series, kind: t.DataType, to: t.DataType, options: Options) -> pl.Series:
    context = Context(options)
    result = context.cast(Typed(pl.col("value"), kind, True), to)
    frame = context.program.prepare(values.to_frame("value").lazy())
    return run(frame.with_columns(value=result.expr).select("value")).to_series()


def stored_type(kind: t.DataType) -> pl.DataType:
    """As `polars_type`, but with the maps that Parquet has."""
    match kind:
        case t.MapType():
            return pl.Map(stored_type(kind.keyType), stored_type(kind.valueType))
        case t.ArrayType():
            return pl.List(stored_type(kind.elementType))
        case t.StructType():
            kinds = (stored_type(field.dataType) for field in kind)
            return pl.Struct(dict(zip(field_keys(kind), kinds, strict=True)))
    return polars_type(kind)


def spark_type(dtype: pl.DataType) -> t.DataType:
    """The type of a Parquet column. Nanoseconds with no zone are Spark's own INT96."""
    if isinstance(dtype, pl.Struct):
        fields = pl.Schema(dtype.to_schema()).items()
        return t.StructType([t.StructField(name, spark_type(inner)) for name, inner in fields])
    if isinstance(dtype, pl.Map):
        return t.MapType(spark_type(dtype.key), spark_type(dtype.value))  # type: ignore[arg-type]
    if isinstance(dtype, pl.List | pl.Array):
        return t.ArrayType(spark_type(dtype.inner))  # type: ignore[arg-type]
    if isinstance(dtype, pl.Decimal):
        return t.DecimalType(dtype.precision, dtype.scale)
    if isinstance(dtype, pl.Datetime):
        return t.TIMESTAMP if dtype.time_zone or dtype.time_unit == "ns" else t.TIMESTAMP_NTZ
    if type(dtype) not in _PLAIN:
        raise not_in_dstreams(f"a Spark type for Parquet's {dtype}")
    return _PLAIN[type(dtype)]


def nullable(kind: t.DataType) -> t.DataType:
    """Whatever a schema says, a file may hold nulls."""
    match kind:
        case t.MapType():
            return t.MapType(nullable(kind.keyType), nullable(kind.valueType))
        case t.ArrayType():
            return t.ArrayType(nullable(kind.elementType))
        case t.StructType():
            return t.StructType(
                [t.StructField(f.name, nullable(f.dataType), True, f.metadata) for f in kind]
            )
    return kind
