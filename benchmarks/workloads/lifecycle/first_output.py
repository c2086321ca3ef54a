"""Counts the words of one line."""

from operator import add

from pyspark import SparkContext
from pyspark.streaming import StreamingContext

from benchmarks.jobs.protocol import MASTER, Settings

settings, sc = Settings.from_command_line(), SparkContext(MASTER, "first output")
ssc = StreamingContext(sc, settings.batch_seconds)
words = ssc.queueStream([sc.parallelize([settings.text], 1)]).flatMap(lambda line: line.split())
words.map(lambda word: (word, 1)).reduceByKey(add).pprint()
ssc.start()
ssc.awaitTermination()
