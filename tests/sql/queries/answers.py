"""Gives the answers to the queries in cases.txt. Run with real PySpark's Python, it records them.

A line is SQL, or Python if it begins with `py `. After `> `, the order of its rows counts.
"""

import json
from pathlib import Path

TABLES = {
    "t": """values
        (1, 'a', 7L, 2.5d, 10.25, timestamp'2024-03-10 14:05:09', array(3, 1), named_struct('p', 1, 'q', 'x')),
        (2, 'a', -7L, -0.0d, -3.35, timestamp'2024-03-10 14:05:31', array(), named_struct('p', null, 'q', 'y')),
        (3, 'b', null, null, null, null, null, null),
        (4, 'b', 7L, 0.0d, 0.05, timestamp'2024-03-10 14:06:00', array(5, null), named_struct('p', 2, 'q', null)),
        (5, null, 100L, double('NaN'), 99.99, timestamp'2024-03-10 14:05:19', array(null), named_struct('p', 1, 'q', 'x')),
        (6, 'a', 0L, 1.5d, 10.25, timestamp'2024-03-10 14:05:19', array(3), named_struct('p', 1, 'q', 'w'))
        as t(id, k, n, x, amt, ts, arr, s)""",  # noqa: E501
    "u": """values ('a', 'Ann', 1, 0.0d), ('a', 'Al', 7, double('NaN')), ('c', 'Cy', 2, 1.5d),
        (null, 'Nobody', null, null) as u(k, name, w, y)""",
}


def tables(spark):
    return {name: spark.sql(f"select * from {values}") for name, values in TABLES.items()}


def answer(spark, names, case):
    """The schema and the rows, or None for an error."""
    text = case.removeprefix("> ")
    frame = eval(text[3:], names) if text.startswith("py ") else spark.sql(text)
    rows = [repr(tuple(row)) for row in frame.collect()]
    fields = [
        f"{f.name}:{f.dataType.simpleString()}{'?' if f.nullable else ''}" for f in frame.schema
    ]
    return [fields, sorted(rows) if text == case else rows]


def record(spark, folder):
    from pyspark.sql import Window, functions

    names = tables(spark)
    for name, frame in names.items():
        frame.createOrReplaceTempView(name)
    names |= {"spark": spark, "F": functions, "col": functions.col, "W": Window}
    path = folder / "answers.jsonl"
    known = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}
    lines = []
    for case in (folder / "cases.txt").read_text().splitlines():
        try:
            found = known[case] if case in known else answer(spark, names, case)
        except Exception:
            found = None
        lines.append(json.dumps([case, found], separators=(",", ":")) + "\n")
    path.write_text("".join(lines))


if __name__ == "__main__":
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[1]").config("spark.sql.shuffle.partitions", 1)
    record(builder.config("spark.sql.session.timeZone", "UTC").getOrCreate(), Path(__file__).parent)
