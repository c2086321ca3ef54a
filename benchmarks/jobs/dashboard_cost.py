"""One of the PySpark scripts, with the time and the driver's CPU time of its timed batches."""

import time
from itertools import cycle, islice
from operator import add
from pathlib import Path
from typing import Any

import psutil
from dstream_jobs import ads, running_sum, small_batch, wordcount
from protocol import BATCH_SECONDS, MASTER, Settings, checkpoint_folder, report_fields
from pyspark import SparkContext
from pyspark.streaming import StreamingContext


class Repeating(Settings):
    @property
    def files(self) -> list[Path]:
        """Again and again, so that a run lasts for many polls."""
        return list(islice(cycle(super().files), self.batches * self.files_per_batch))


def main() -> None:
    settings = Repeating.from_command_line()
    ssc = StreamingContext(SparkContext(MASTER, settings.job), BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    build = {"wordcount": wordcount, "ads": ads, "small-batch": small_batch}[settings.job]
    readings = []

    def count(rdd: Any) -> None:
        rdd.count()
        readings.append((time.perf_counter(), time.process_time()))

    build(ssc, settings).reduceByKey(add).updateStateByKey(running_sum).foreachRDD(count)
    ssc.start()
    (start, cpu_before), (end, cpu) = readings[settings.warm_up_batches - 1], readings[-1]
    memory = psutil.Process().memory_info().rss
    report_fields(seconds=end - start, cpu=cpu - cpu_before, cpu_before=cpu_before, memory=memory)


if __name__ == "__main__":
    main()
