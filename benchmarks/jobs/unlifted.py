"""Jobs that lifting cannot help, with the setting that the job's name ends in."""

from operator import add

from protocol import BATCH_SECONDS, MASTER, Settings, checkpoint_folder
from pyspark import SparkConf, SparkContext
from pyspark.streaming import DStream, StreamingContext
from timing import lines_in_batches, measure


def refused(lines: DStream) -> DStream:
    """A comprehension is not lifted."""
    return lines.flatMap(lambda line: [(word, 1) for word in line.split(" ")])


def falling_back(lines: DStream) -> DStream:
    """It is lifted, but every twentieth word or so raises, so every chunk falls back."""

    def counted(word: str) -> tuple[str, int]:
        try:
            return word, 1 + 0 // (word[0] != "q")
        except ZeroDivisionError:
            return word, 1

    return lines.flatMap(lambda line: line.split(" ")).map(counted)


def main() -> None:
    settings = Settings.from_command_line()
    job, lift = settings.job.split()
    sc = SparkContext(MASTER, conf=SparkConf().set("dstreams.lift", lift))
    ssc = StreamingContext(sc, BATCH_SECONDS)
    ssc.checkpoint(checkpoint_folder())
    pairs = {"refused": refused, "falling-back": falling_back}[job](lines_in_batches(ssc, settings))
    totals = pairs.reduceByKey(add).updateStateByKey(lambda new, total: sum(new, total or 0))
    measure(ssc, totals, totals, settings)


if __name__ == "__main__":
    main()
