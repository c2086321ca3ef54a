"""Names that can be imported, and that say what to use instead when they are used."""

from typing import Any, NoReturn

from dstreams.rdd.jvm_only import PROFILING, unsupported
from dstreams.sql.standins import stand_in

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
        "Choose the number of workers with local[N].",
    ),
    **dict.fromkeys(["QueryContext", "QueryContextType"], "Read the error's message."),
    "BarrierTaskInfo": "Use two steps, with an action between them.",
    "SparkExecutorInfo": "The dashboard lists the workers.",
}


def __getattr__(name: str) -> Any:
    def refuse() -> NoReturn:
        raise unsupported(name, _ADVICE.get(name, _PLUMBING))

    if name.startswith("_"):
        raise AttributeError(name)
    return globals().setdefault(name, stand_in(__name__, name, refuse))
