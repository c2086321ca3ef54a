"""The input arrives twice, and the second time is timed until its last record is counted."""

import os
import queue
import shutil
import socket
import sys
import time
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.streaming import StreamingContext

from benchmarks.jobs.protocol import WORKERS, Settings, checkpoint_folder, report

BATCH_SECONDS = 0.25
COUNTS = queue.SimpleQueue()


def note(count):
    # Spark pickles this function into its checkpoints, and a queue cannot be pickled.
    sys.modules["__main__"].COUNTS.put(count)


def move_in(settings, turn):
    for path in settings.files:
        ready = Path("ready", f"{turn}-{path.name}")
        # Spark goes by the time of a file.
        os.utime(ready)
        ready.rename(Path("inbox", ready.name))


def main():
    settings = Settings.from_command_line()
    is_socket = settings.source == "socketTextStream"
    conf = SparkConf().set("spark.streaming.clock", "org.apache.spark.util.SystemClock")
    # Spark's receiver takes a slot of its own.
    ssc = StreamingContext(SparkContext(f"local[{WORKERS + is_socket}]", conf=conf), BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    for folder in ("inbox", "ready"):
        Path(folder).mkdir()
    if is_socket:
        server = socket.create_server(("127.0.0.1", 0))
        records = ssc.socketTextStream(*server.getsockname())
    else:
        for turn in range(2):
            for path in settings.files:
                shutil.copy(path, f"ready/{turn}-{path.name}")
        length = [settings.record_bytes] if settings.source == "binaryRecordsStream" else []
        records = getattr(ssc, settings.source)(os.path.abspath("inbox"), *length)
    records.foreachRDD(lambda rdd: note(rdd.count()))
    ssc.start()
    client = server.accept()[0] if is_socket else None
    for turn in range(2):
        COUNTS.get()
        start, counted = time.perf_counter(), 0
        if client:
            for path in settings.files:
                client.sendall(path.read_bytes())
        else:
            move_in(settings, turn)
        while counted < settings.records:
            counted += COUNTS.get()
    report(seconds=time.perf_counter() - start, digest=(counted,))
    # Spark takes many seconds to stop a receiver, and the harness ends what is left.
    os._exit(0)


if __name__ == "__main__":
    main()
