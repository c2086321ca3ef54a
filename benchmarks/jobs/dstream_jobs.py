"""Plain PySpark Streaming jobs. The same script runs under PySpark and `dstreams run`."""

import json
from operator import add
from pathlib import Path
from typing import Any

from protocol import BATCH_SECONDS, MASTER, WORKERS, Settings, checkpoint_folder
from pyspark import SparkContext
from pyspark.streaming import DStream, StreamingContext
from timing import lines_in_batches, measure


def running_sum(values: list[int], total: int | None) -> int:
    return sum(values, total or 0)


def wordcount(ssc: StreamingContext, settings: Settings) -> DStream:
    words = lines_in_batches(ssc, settings).flatMap(lambda line: line.split(" "))
    return words.map(lambda word: (word, 1))


def ads(ssc: StreamingContext, settings: Settings) -> DStream:
    campaign_of = ssc.sparkContext.broadcast(settings.campaigns())
    events = lines_in_batches(ssc, settings).map(json.loads)
    views = events.filter(lambda e: e["event_type"] == "view")
    return views.map(lambda e: ((campaign_of.value[e["ad_id"]], e["event_time"] // 10_000), 1))


def small_batch(ssc: StreamingContext, settings: Settings) -> DStream:
    def pairs(line: str) -> Any:
        return ssc.sparkContext.parallelize([(key, 1) for key in line.split()], WORKERS)

    return ssc.queueStream([pairs(line) for line in Path(settings.input).read_text().splitlines()])


def main() -> None:
    settings = Settings.from_command_line()
    ssc = StreamingContext(SparkContext(MASTER, settings.job), BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    build = {"wordcount": wordcount, "ads": ads, "small-batch": small_batch}[settings.job]
    totals = build(ssc, settings).reduceByKey(add).updateStateByKey(running_sum)
    measure(ssc, totals, totals, settings)


if __name__ == "__main__":
    main()
