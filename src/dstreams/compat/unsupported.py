"""Names that can be imported, and that say what to use instead when they are used."""

from functools import partial
from typing import Any

from dstreams.compat.standins import refusing_class
from dstreams.rdd.jvm_only import PROFILING, RESOURCES, unsupported
from dstreams.sql.errors import not_in_dstreams

_CONNECTOR = "Read with that system's Python client, in a subclass of dstreams.Source."
_PLUMBING = "It is part of PySpark's own machinery. Use the methods of RDD and DStream."
_ADVICE = {
    "KinesisUtils": _CONNECTOR,
    "InitialPositionInStream": _CONNECTOR,
    "MetricsLevel": _CONNECTOR,
    "FlumeUtils": _CONNECTOR,
    **dict.fromkeys(
        ["Profiler", "BasicProfiler", "UDFBasicProfiler", "MemoryProfiler", "ProfilerCollector"],
        PROFILING,
    ),
    **dict.fromkeys(
        [
            "ResourceInformation",
            "ResourceProfile",
            "ResourceProfileBuilder",
            "ExecutorResourceRequest",
            "ExecutorResourceRequests",
            "TaskResourceRequest",
            "TaskResourceRequests",
        ],
        RESOURCES,
    ),
    **dict.fromkeys(["QueryContext", "QueryContextType"], "Read the error's message."),
    "BarrierTaskInfo": "Use two steps, with an action between them.",
    "SparkExecutorInfo": "The dashboard lists the workers.",
}


def _no_machine_learning(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"{name} is part of Spark's machine learning library, which needs a JVM. Use a Python "
        "library instead, such as scikit-learn or River: train on rdd.collect() in foreachRDD, "
        "and predict in mapPartitions with a broadcast model."
    )


def _no_custom_state(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"dstreams does not have {name}. For state of your own, use applyInPandasWithState."
    )


_ERRORS = {
    "pyspark.ml": _no_machine_learning,
    "pyspark.mllib": _no_machine_learning,
    "pyspark.sql.streaming": _no_custom_state,
}


def unknown_name(area: str, module: str, name: str) -> Any:
    """Stands for any name of a module in one of `names.OPEN_PACKAGES` or `OPEN_MODULES`."""
    error = _ERRORS.get(area, not_in_dstreams)
    return refusing_class(module, name, partial(error, f"{module}.{name}"))


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    error = partial(unsupported, name, _ADVICE.get(name, _PLUMBING))
    return globals().setdefault(name, refusing_class(__name__, name, error))
