"""Times the chosen operations in one process. The same script runs under PySpark and dstreams."""

import json
import shutil
import sys
import traceback
import warnings
from pathlib import Path

from operation_data import Data
from operation_timing import Runs, time_action, time_stream, time_transformation
from protocol import MASTER, checkpoint_folder, report_fields
from pyspark import SparkConf, SparkContext
from rdd_operations import ACTIONS, TRANSFORMATIONS
from spark_options import RAW_FILES
from stream_operations import STREAM_OPERATIONS

WARM_UP_RECORDS = 1000
JVM_WARM_UP_JOBS = 10


def time_operation(name: str, small: Data, data: Data, runs: Runs) -> None:
    owner, _, method = name.partition(".")
    if owner == "DStream":
        time_stream(STREAM_OPERATIONS[method], small, data, runs)
    elif method in ACTIONS:
        time_action(ACTIONS[method], small, data, runs)
    else:
        time_transformation(TRANSFORMATIONS[method], small, data, runs)


def main() -> None:
    plan = json.loads(sys.argv[1])
    warnings.simplefilter("ignore", FutureWarning)
    sc = SparkContext(MASTER, "operations", conf=SparkConf().set(*RAW_FILES))
    small = Data(sc, WARM_UP_RECORDS)
    small.prepare()
    for _ in range(JVM_WARM_UP_JOBS):
        small.pairs.groupByKey().count()
    for size in plan["sizes"]:
        data = Data(sc, size)
        data.prepare()
        for name in plan["operations"]:
            sc.setCheckpointDir(checkpoint_folder())
            runs = Runs(plan["runs"], plan["allowance"])
            try:
                time_operation(name, small, data, runs)
            except Exception as error:
                traceback.print_exc()
                report_fields(operation=name, size=size, problem=repr(error)[:200])
            else:
                report_fields(operation=name, size=size, seconds=runs.seconds, answer=runs.answer)
            for folder in Path().glob("output-*"):
                shutil.rmtree(folder, ignore_errors=True)
    sc.stop()


if __name__ == "__main__":
    main()
