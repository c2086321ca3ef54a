"""Streaming queries over two seeded streams, run alike by dstreams and by real PySpark.

To record Spark's batches again: run this file with PySpark installed, and keep what it prints as
tests/structured/recorded.jsonl.
"""

import json
import os
import random
import tempfile
from pathlib import Path

_WITHIN = "k = ck and cts between ts and ts + interval 20 seconds"
_MINUTE = 'F.window("ts", "30 seconds")'

# `e` and `c` are streams, `we` and `wc` the same with watermarks, and `u` is a table.
QUERIES = [
    ("append", 'e.join(u, "k", "left").select("id", "name")'),
    ("append", 'e.select("k").union(c.select("ck")).union(e.select("k"))'),
    ("append", "e.select(F.lit(1)).limit(15)"),
    ("update", 'e.groupBy("k").agg(F.sum("v"), F.max("ts"), F.avg("v"), F.count("v"))'),
    ("update", 'e.where("id > 12").groupBy().count()'),
    ("complete", 'e.groupBy("k").count().orderBy(F.desc("count"), "k").limit(2)'),
    ("complete", f"we.groupBy({_MINUTE}).count()"),
    ("append", f'we.groupBy({_MINUTE}, "k").agg(F.sum("v"))'),
    ("append", 'we.groupBy(F.window("ts", "30 seconds", "10 seconds")).count()'),
    ("update", f"we.groupBy({_MINUTE}).count()"),
    ("update", 'we.groupBy("k").count()'),
    ("append", 'we.groupBy("ts").count()'),
    ("append", f"we.where(\"k = 'a'\").groupBy({_MINUTE}).count()"),
    ("append", f'we.join(u, "k").groupBy({_MINUTE}, "name").count()'),
    ("append", 'we.union(wc.selectExpr("0", "ck", "1.0d", "cts")).groupBy("ts").count()'),
    (
        "append",
        'we.groupBy(F.window("ts", "10 seconds"), "k").count()'
        '.groupBy(F.window("window", "30 seconds")).agg(F.max("count"))',
    ),
    ("append", 'we.groupBy(F.session_window("ts", "10 seconds"), "k").agg(F.sum("v"))'),
    ("complete", 'we.groupBy(F.session_window("ts", "10 seconds"), "k").count()'),
    ("append", 'e.select("k", "v").distinct()'),
    ("append", 'we.dropDuplicates(["k", "ts"]).select("k", "ts")'),
    ("append", 'we.dropDuplicates(["id"]).select("id")'),
    ("append", 'we.dropDuplicates(["id"]).select("id", "ts")'),
    ("append", 'we.dropDuplicatesWithinWatermark(["k"]).select("id")'),
    ("append", f'we.dropDuplicates(["k", "ts"]).groupBy({_MINUTE}).count()'),
    ("append", 'e.join(c, F.expr("k = ck and v > 6")).select("id", "cts")'),
    ("append", f'we.join(wc, F.expr("{_WITHIN}")).select("id", "cts")'),
    ("append", f'we.join(wc, F.expr("{_WITHIN} and v != 2"), "left").select("id", "cts")'),
    ("append", f'we.join(wc, F.expr("{_WITHIN}"), "right").select("id", "cts")'),
    ("append", f'we.join(wc.dropna(), F.expr("{_WITHIN}"), "full").select("id", "cts")'),
    ("append", f'we.join(wc, F.expr("{_WITHIN}"), "semi").select("id")'),
    ("append", 'we.join(wc, F.expr("k = ck and ts = cts"), "left").select("id", "cts")'),
    ("append", f'we.join(wc, F.expr("{_WITHIN}")).drop("cts").groupBy({_MINUTE}).count()'),
    (
        "append",
        f'we.groupBy({_MINUTE}).count().join(wc.groupBy(F.window("cts", "30 seconds")).count(), '
        '"window", "left")',
    ),
    ("append", 'we.join(wc, F.expr("k = ck and v = 3")).select("id")'),
    ("update", f'we.join(wc).where("{_WITHIN}").select("id", "cts")'),
]


def records(stream, batch):
    """Times are multiples of 5 s, so that many fall on a boundary. Some are far too late."""
    chance = random.Random(f"{stream} {batch}")
    for number in range(8):
        seconds = 1_700_000_010 + 25 * batch + 5 * chance.choice([*range(6), *range(-14, 6)])
        time = None if chance.random() < 0.05 else seconds
        key, value = chance.choice(["a", "a", "b", "c", None]), chance.choice([None, *range(9)])
        yield {"id": 8 * batch + number, "k": key, "v": value, "ts": time, "ck": key, "cts": time}


def write_input(folder, batches):
    for stream in "ec":
        Path(folder, stream).mkdir(exist_ok=True)
        for batch in batches:
            file = Path(folder, stream, f"{batch}.json")
            file.write_text("".join(json.dumps(one) + "\n" for one in records(stream, batch)))
            os.utime(file, (1_700_000_000 + batch,) * 2)


def run(spark, functions, folder, mode, text, batches=None, fails_at=None):
    """The rows of each batch by its id, as sorted JSON."""
    names = {
        "F": functions,
        "u": spark.sql("select * from values ('a', 'Ann'), ('c', 'Cy') u(k, name)"),
    }
    for name, schema, time in (
        ("e", "id int, k string, v double, ts timestamp", "ts"),
        ("c", "ck string, cts timestamp", "cts"),
    ):
        reader = spark.readStream.schema(schema).option("maxFilesPerTrigger", 1)
        names[name] = reader.json(str(Path(folder, name)))
        names[f"w{name}"] = names[name].withWatermark(time, "10 seconds")
    batches = {} if batches is None else batches

    def keep(df, batch):
        rows = (json.dumps(row, default=lambda time: int(time.timestamp())) for row in df.collect())
        batches[str(batch)] = sorted(rows)
        if batch == fails_at:
            raise RuntimeError(f"In batch {batch}.")

    writer = eval(text, names).writeStream.outputMode(mode).foreachBatch(keep)
    writer = writer.option("checkpointLocation", str(Path(folder, "checkpoint")))
    writer.trigger(availableNow=True).start().awaitTermination()
    return batches


def record(spark, functions, queries=QUERIES):
    spark.conf.set("spark.sql.shuffle.partitions", "1")
    for mode, text in queries:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            write_input(folder, range(6))
            yield json.dumps([mode, text, run(spark, functions, folder, mode, text)])


if __name__ == "__main__":
    from pyspark.sql import SparkSession, functions

    print(*record(SparkSession.builder.master("local[1]").getOrCreate(), functions), sep="\n")
