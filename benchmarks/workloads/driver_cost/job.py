from operator import add

from benchmarks.jobs.protocol import WORKERS, Settings, Stopwatch, checkpoint_folder
from benchmarks.jobs.scripts import running_sum
from dstreams import ManualClock, Source, SparkConf, SparkContext, StreamingContext

WARM_UP_BATCHES = 3


class Ranges(Source):
    """One empty range for each partition, as a log with that many partitions would plan."""

    def __init__(self, partitions):
        self._plan = [[partition, 0, 0] for partition in range(partitions)]

    def start(self, surroundings, position):
        self._surroundings = surroundings

    def plan(self, limit):
        return self._plan

    def read(self, plan):
        return self._surroundings.rdd(lambda piece: [range(*piece[1:])], plan)

    def position(self):
        return self._plan


settings, clock, stopwatch = Settings.from_command_line(), ManualClock(), Stopwatch()
if settings.is_real:
    conf = SparkConf().set("spark.default.parallelism", settings.partitions)
    sc = SparkContext(f"ray[{WORKERS}]", conf=conf)
else:
    from benchmarks.workloads.driver_cost.simulated import simulated

    sc = simulated(settings.partitions)
ssc = StreamingContext(sc, 1, clock=clock)
ssc.checkpoint(checkpoint_folder())
pairs = ssc.stream(Ranges(settings.partitions)).map(lambda number: (number % 1000, 1))
if "shuffle" in settings.steps:
    pairs = pairs.reduceByKey(add)
if "state" in settings.steps:
    pairs = pairs.updateStateByKey(running_sum)
pairs.foreachRDD(lambda rdd: rdd.count())
ssc.start()
clock.advance(WARM_UP_BATCHES)
stopwatch.start()
for _ in range(settings.batches_to_time):
    clock.advance(1)
stopwatch.stop()
ssc.stop()
stopwatch.report()
