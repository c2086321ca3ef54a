"""A job of styles.py with running totals, as a plain PySpark Streaming script."""

from functools import reduce

from protocol import BATCH_SECONDS, MASTER, Settings, checkpoint_folder
from pyspark import SparkContext
from pyspark.streaming import StreamingContext
from styles import JOBS
from timing import lines_in_batches, measure


def main() -> None:
    settings = Settings.from_command_line()
    ssc = StreamingContext(SparkContext(MASTER, settings.job), BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    pairs, merge = JOBS[settings.job](lines_in_batches(ssc, settings), ssc.sparkContext.broadcast)
    totals = pairs.updateStateByKey(
        lambda values, total: reduce(merge, values if total is None else [total, *values])
    )
    measure(ssc, totals, totals, settings)


if __name__ == "__main__":
    main()
