"""Every sink of one store. The variable STORE names it, and ADDRESS says where it is."""

import os

from launch import HERE, launch

from dstreams import sinks

STORE, ADDRESS = os.environ["STORE"], os.environ.get("ADDRESS")
BATCHES = [[("a", n), (f"é{n}", 10 * n), ("b", 100 * n)] for n in range(1, 8)]
COLUMNS = ["k", "v"]


def folders(ssc, pairs, frames):
    pairs.saveTo(sinks.Files(f"{HERE}/json", "json", columns=COLUMNS))
    frames.saveTo(sinks.Files(f"{HERE}/parquet", "parquet"))
    pairs.saveAsTextFiles(f"{HERE}/text/at", "txt")
    ssc.deadLetters(sinks.Files(f"{HERE}/dead", "json"))
    pairs.map(lambda pair: 1 / (pair[0] != "a")).foreachRDD(lambda rdd: rdd.count())


def sql(ssc, pairs, frames):
    for form, stream in {"rows": pairs, "frames": frames}.items():
        for mode in ("append", "upsert", "increment"):
            key = None if mode == "append" else "k"
            sink = sinks.Sql(ADDRESS, f"{form}_{mode}", key=key, mode=mode, columns=COLUMNS)
            stream.saveTo(sink, name=f"{form}_{mode}")


def redis(ssc, pairs, frames):
    for mode in ("set", "hash", "increment"):
        pairs.saveTo(sinks.Redis(ADDRESS, mode, prefix=f"{mode}:"), name=mode)
    frames.saveTo(sinks.Redis(ADDRESS, stream="stream"), name="stream")


def hbase(ssc, pairs, frames):
    for form, stream in {"rows": pairs, "frames": frames}.items():
        table = f"{form}_{os.environ['SUFFIX']}"
        stream.saveTo(sinks.HBase("127.0.0.1", table, port=int(ADDRESS), family="d"), name=form)


def kafka(ssc, pairs, frames):
    # The stored output grows older with every year.
    options = {"offsetsRetention": 100 * 365 * 86_400}
    suffix = os.environ["SUFFIX"]
    pairs.saveTo(sinks.Kafka(ADDRESS, f"rows-{suffix}", **options))
    frames.saveTo(sinks.Kafka(ADDRESS, f"frames-{suffix}", key="k", **options))


def define(ssc):
    pairs = ssc.queueStream(BATCHES)
    stores = {"folders": folders, "sqlite": sql, "postgres": sql, "redis": redis}
    stores |= {"hbase": hbase, "kafka": kafka}
    stores[STORE](ssc, pairs, pairs.toFrames({"k": str, "v": int}))


launch(define)
