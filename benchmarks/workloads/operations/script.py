"""Times the chosen operations in one process."""

import shutil
import warnings
from pathlib import Path
from statistics import median

from pyspark import SparkConf, SparkContext

from benchmarks.jobs.protocol import MASTER, RAW_FILES, Settings, checkpoint_folder, report
from benchmarks.workloads.operations.data import Data
from benchmarks.workloads.operations.rdd_operations import ACTIONS, TRANSFORMATIONS
from benchmarks.workloads.operations.stream_operations import STREAM_OPERATIONS
from benchmarks.workloads.operations.timing import (
    Runs,
    time_action,
    time_stream,
    time_transformation,
)

WARM_UP_RECORDS = 1000
JVM_WARM_UP_JOBS = 10
# An operation that has taken this many seconds is not run again.
ALLOWANCE = 0.6


def time_operation(name, small, data, runs):
    owner, _, method = name.partition(".")
    if owner == "DStream":
        time_stream(STREAM_OPERATIONS[method], small, data, runs)
    elif method in ACTIONS:
        time_action(ACTIONS[method], small, data, runs)
    else:
        time_transformation(TRANSFORMATIONS[method], small, data, runs)


warnings.simplefilter("ignore", FutureWarning)
settings, seconds, answers = Settings.from_command_line(), {}, {}
sc = SparkContext(MASTER, "operations", conf=SparkConf().set(*RAW_FILES))
small, data = Data(sc, WARM_UP_RECORDS), Data(sc, settings.size)
small.prepare()
for _ in range(JVM_WARM_UP_JOBS):
    small.pairs.groupByKey().count()
data.prepare()
for name in settings.figures:
    print(name)
    sc.setCheckpointDir(checkpoint_folder())
    time_operation(name, small, data, runs := Runs(settings.repeats, ALLOWANCE))
    seconds[name], answers[name] = median(runs.seconds), runs.answer
    for folder in Path().glob("output-*"):
        shutil.rmtree(folder, ignore_errors=True)
sc.stop()
report(**seconds, answers=answers)
