"""Runs under real PySpark, and answers the requests of `ask.py` on its standard input.

Values are given as Spark holds them, so a date is a count of days and a timestamp of microseconds.
"""

import base64
import datetime
import decimal
import io
import json
import logging
import math
import pickle
import sys

from pyspark.serializers import BatchedSerializer, FramedSerializer
from pyspark.sql import Column, DataFrame, SparkSession, Window, functions
from pyspark.util import _load_from_socket

RAISES = {"raises": True}


class RawUnpickler(pickle.Unpickler):
    """Leaves out PySpark's conversions, which fail for years that Python cannot hold."""

    def find_class(self, module, name):
        if name == "_parse_datatype_json_string":
            return str
        if name == "_create_row_inbound_converter":
            return lambda _: lambda *values: list(values)
        return super().find_class(module, name)


class RawRows(FramedSerializer):
    def loads(self, data):
        return RawUnpickler(io.BytesIO(data)).load()


def plain(value):
    if isinstance(value, dict):
        return sorted(([plain(key), plain(item)] for key, item in value.items()), key=repr)
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, decimal.Decimal):
        return f"{value:f}"
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def collect(frame):
    with _load_from_socket(frame._jdf.collectToPython(), BatchedSerializer(RawRows())) as rows:
        return plain(list(rows))


def local_table(spark, rows, schema):
    """Spark evaluates expressions over a local table as it plans, with no job."""
    spark.conf.set("spark.sql.datetime.java8API.enabled", "true")
    frame = spark.createDataFrame(rows, schema)._jdf
    return DataFrame(
        spark._jsparkSession.createDataFrame(frame.collectAsList(), frame.schema()), spark
    )


def column_of(text):
    if not text.lstrip("-~(").startswith(("F.", "col(", "lit(")):
        return functions.expr(text)
    names = {"F": functions, "W": Window, "col": functions.col, "lit": functions.lit}
    return eval(text, names | {"dt": datetime, "Decimal": decimal.Decimal})


def guarded(spark, column):
    """A struct of the column's value, which is null for a row that raises."""
    expression = spark._jsparkSession.expression(functions.struct(column.alias("v"))._jc)
    sql = spark._jvm.org.apache.spark.sql
    return Column(sql.classic.ExpressionUtils.column(sql.catalyst.expressions.TryEval(expression)))


def row_values(spark, table, columns):
    """Each column's values, from one query if Spark can run them together."""
    try:
        rows = collect(table.select([guarded(spark, column) for column in columns]))
        return [
            [cell[0] if cell else RAISES for cell in cells] for cells in zip(*rows, strict=True)
        ]
    except Exception:
        if len(columns) == 1:
            return [None]
        half = len(columns) // 2
        return row_values(spark, table, columns[:half]) + row_values(spark, table, columns[half:])


def answers(spark, table, texts):
    """For each case its name, type and values, or None if Spark rejects it."""
    found, row_wise = dict.fromkeys(texts), {}
    for text in texts:
        is_grouped = text.startswith("agg ")
        try:
            column = column_of(text.removeprefix("agg ").removeprefix("rows "))
            frame = table.groupBy("g").agg(column) if is_grouped else table.select("id", column)
            field = frame._jdf.schema().last()
            shape = {"name": field.name(), "type": field.dataType().catalogString()}
        except Exception:
            continue
        found[text] = shape | {"nullable": field.nullable()}
        if not text.startswith(("agg ", "rows ")):
            row_wise[text] = column
            continue
        try:
            found[text]["values"] = [
                row[-1] for row in sorted(collect(frame), key=lambda row: row[0])
            ]
        except Exception:
            found[text] = None
    columns = list(row_wise.values())
    for text, values in zip(
        row_wise, row_values(spark, table, columns) if columns else [], strict=True
    ):
        found[text] = values and found[text] | {"values": values}
    return [found[text] for text in texts]


def reply(spark, request):
    rows, schema, settings, texts = pickle.loads(base64.b64decode(request))
    spark.conf.set("spark.sql.subexpressionElimination.enabled", "false")
    table, replies = local_table(spark, rows, schema), []
    for is_ansi, zone in settings:
        spark.conf.set("spark.sql.ansi.enabled", str(is_ansi).lower())
        spark.conf.set("spark.sql.session.timeZone", zone)
        replies.append(answers(spark, table, texts))
    return json.dumps(replies)


if __name__ == "__main__":
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    session = builder.config("spark.sql.shuffle.partitions", "1").getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    logging.disable(logging.CRITICAL)
    for line in sys.stdin:
        print(reply(session, line), flush=True)
