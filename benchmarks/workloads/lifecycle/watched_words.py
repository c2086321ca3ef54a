"""A running word count of the folder `input`, which resumes from its checkpoint."""

from pathlib import Path

from pyspark import SparkContext
from pyspark.streaming import StreamingContext

from benchmarks.jobs.protocol import MASTER, Settings, checkpoint_folder


def create():
    ssc = StreamingContext(
        SparkContext(MASTER, "watched words"), Settings.from_command_line().batch_seconds
    )
    ssc.checkpoint(checkpoint_folder())
    words = ssc.textFileStream(str(Path("input").resolve())).flatMap(lambda line: line.split())
    ones = words.map(lambda word: (word, 1))
    ones.updateStateByKey(lambda values, total: sum(values, total or 0)).pprint()
    return ssc


ssc = StreamingContext.getOrCreate(checkpoint_folder(), create)
ssc.start()
ssc.awaitTermination()
