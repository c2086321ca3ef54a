"""Counts the words of one line. The same script runs under PySpark and `dstreams run`."""

import sys
from operator import add

from protocol import MASTER
from pyspark import SparkContext
from pyspark.streaming import StreamingContext

batch_seconds, text = float(sys.argv[1]), sys.argv[2]
sc = SparkContext(MASTER, "first output")
ssc = StreamingContext(sc, batch_seconds)
words = ssc.queueStream([sc.parallelize([text], 1)]).flatMap(lambda line: line.split())
words.map(lambda word: (word, 1)).reduceByKey(add).pprint()
ssc.start()
ssc.awaitTermination()
