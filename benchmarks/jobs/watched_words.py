"""A running word count of the folder `input`, which resumes from its checkpoint.

The same script runs under PySpark and `dstreams run`.
"""

import sys
from pathlib import Path

from protocol import MASTER, checkpoint_folder
from pyspark import SparkContext
from pyspark.streaming import StreamingContext


def create() -> StreamingContext:
    ssc = StreamingContext(SparkContext(MASTER, "watched words"), float(sys.argv[1]))
    ssc.checkpoint(checkpoint_folder())
    words = ssc.textFileStream(str(Path("input").resolve())).flatMap(lambda line: line.split())
    ones = words.map(lambda word: (word, 1))
    ones.updateStateByKey(lambda values, total: sum(values, total or 0)).pprint()
    return ssc


ssc = StreamingContext.getOrCreate(checkpoint_folder(), create)
ssc.start()
ssc.awaitTermination()
