"""PySpark's modules, made on import from a table of the names in each and where those live."""

import importlib
import importlib.util
import sys
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _from(home: str, names: str, **renamed: str) -> dict[str, str]:
    return {
        alias: f"{home}:{name}" for alias, name in ({n: n for n in names.split()} | renamed).items()
    }


_CONF = _from("dstreams", "SparkConf")
_CONTEXT = _from("dstreams", "SparkContext")
_BROADCAST = _from("dstreams", "Broadcast")
_FILES = _from("dstreams", "SparkFiles")
_LEVEL = _from("dstreams", "StorageLevel")
_RDD = (
    _from("dstreams", "RDD portable_hash", PipelinedRDD="RDD")
    | _from("dstreams.rdd.dataset", "RDDBarrier")
    | _from("dstreams.rdd.estimates", "BoundedFloat")
    | _from("dstreams.engine.hashing", "Partitioner")
)
_ACCUMULATORS = _from(
    "dstreams.rdd.accumulators", "Accumulator AccumulatorParam AddingAccumulatorParam"
)
_STATUS = _from("dstreams.rdd.status", "StatusTracker SparkJobInfo SparkStageInfo")
_TASKS = _from("dstreams.rdd.task_context", "TaskContext BarrierTaskContext")
_THREADS = _from("dstreams.rdd.context_jobs", "InheritableThread inheritable_thread_target")
_VERSION = _from("dstreams.rdd.context", "", __version__="SPARK_VERSION")
_PROFILERS = _from("dstreams.compat.unsupported", "Profiler BasicProfiler")
_SERIALIZERS = _from(
    "dstreams.compat.serializers",
    "Serializer CloudPickleSerializer MarshalSerializer PickleSerializer BatchedSerializer",
    AutoBatchedSerializer="BatchedSerializer",
    CPickleSerializer="CloudPickleSerializer",
)
_ERRORS = {
    "PySparkException": "dstreams.errors:DStreamsError",
    "PySparkPicklingError": "dstreams.errors:ClosureError",
    "IllegalArgumentException": "builtins:ValueError",
    **_from("dstreams.compat.sql.errors", "AnalysisException ParseException"),
    **_from("dstreams.compat.sql.errors", "QueryExecutionException"),
    **{
        f"PySpark{kind}Error": f"builtins:{kind}Error"
        for kind in ("Attribute", "Index", "Key", "NotImplemented", "Runtime", "Type", "Value")
    },
}
_STREAM = _from("dstreams", "DStream", TransformedDStream="DStream")
_STREAMING_CONTEXT = _from("dstreams", "StreamingContext")
_LISTENER = _from("dstreams", "StreamingListener")

_CORE = {
    "broadcast": _BROADCAST,
    "context": _CONTEXT | _CONF,
    "files": _FILES,
    "rdd": _RDD,
    "status": _STATUS,
}
_TOP = (
    _CONF | _CONTEXT | _BROADCAST | _FILES | _LEVEL | _RDD | _ACCUMULATORS | _STATUS | _TASKS
) | (_THREADS | _VERSION | _PROFILERS | _SERIALIZERS)

MODULES: dict[str, dict[str, str]] = {
    "pyspark": _TOP | _from("pyspark.sql", "Row SQLContext HiveContext"),
    "pyspark.core": {},
    **{f"pyspark.{name}": names for name, names in _CORE.items()},
    **{f"pyspark.core.{name}": names for name, names in _CORE.items()},
    "pyspark.accumulators": _ACCUMULATORS,
    "pyspark.conf": _CONF,
    "pyspark.errors": _ERRORS,
    "pyspark.profiler": _PROFILERS,
    "pyspark.resultiterable": _from("dstreams", "ResultIterable"),
    "pyspark.serializers": _SERIALIZERS,
    "pyspark.statcounter": _from("dstreams", "StatCounter"),
    "pyspark.storagelevel": _LEVEL,
    "pyspark.taskcontext": _TASKS,
    "pyspark.util": _THREADS,
    "pyspark.version": _VERSION,
    "pyspark.streaming": (
        _STREAMING_CONTEXT | _STREAM | _LISTENER | _from("dstreams", "State StateSpec")
    ),
    "pyspark.streaming.context": _STREAMING_CONTEXT,
    "pyspark.streaming.dstream": _STREAM,
    "pyspark.streaming.listener": _LISTENER,
    "pyspark.streaming.kafka": (
        _from("dstreams.compat.kafka", "KafkaUtils Broker KafkaMessageAndMetadata")
        | _from("dstreams.compat.kafka", "TopicAndPartition utf8_decoder")
        | _from("dstreams.sources.kafka.ranges", "KafkaRDD OffsetRange")
        | _from("dstreams", "", KafkaDStream="DStream", KafkaTransformedDStream="DStream")
    ),
    "pyspark.streaming.kinesis": _from(
        "dstreams.compat.unsupported", "KinesisUtils InitialPositionInStream MetricsLevel"
    ),
    "pyspark.streaming.flume": _from("dstreams.compat.unsupported", "FlumeUtils"),
}


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "pyspark" or name not in MODULES:
            return None
        is_package = any(other.startswith(f"{name}.") for other in MODULES)
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _fill(module)


def become_pyspark(package: ModuleType) -> None:
    """Give the `pyspark` package its names, and make its modules importable."""
    sys.meta_path.append(_Finder())
    _fill(package)


def _fill(module: ModuleType) -> None:
    names = MODULES[module.__name__]
    # As in PySpark, `import *` leaves out the SQL names, which also take longer to load.
    exported = [name for name, place in names.items() if not place.startswith("pyspark.sql")]
    vars(module).update(
        __all__=exported, __getattr__=partial(_look_up, module), __dir__=lambda: sorted(names)
    )


def _look_up(module: ModuleType, name: str) -> Any:
    """Names load on first use, so that a worker imports only what its tasks need."""
    if place := MODULES[module.__name__].get(name):
        home, _, original = place.partition(":")
        return vars(module).setdefault(name, getattr(importlib.import_module(home), original))
    inner = f"{module.__name__}.{name}"
    if "__path__" in vars(module) and name.isidentifier() and importlib.util.find_spec(inner):
        return importlib.import_module(inner)
    raise AttributeError(f"dstreams has no {inner}. See docs/pyspark.md for what it supports.")
