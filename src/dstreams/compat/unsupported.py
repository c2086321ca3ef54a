"""Names that can be imported, and that say what to use instead when they are used."""

from typing import Any, NoReturn

from dstreams.compat.sql.standins import stand_in
from dstreams.rdd.jvm_only import PROFILING, unsupported

_CONNECTOR = "Read with that system's Python client, in a subclass of dstreams.Source."
_ADVICE = {
    "KinesisUtils": _CONNECTOR,
    "InitialPositionInStream": _CONNECTOR,
    "MetricsLevel": _CONNECTOR,
    "FlumeUtils": _CONNECTOR,
    "Profiler": PROFILING,
    "BasicProfiler": PROFILING,
}


def __getattr__(name: str) -> Any:
    def refuse() -> NoReturn:
        raise unsupported(name, _ADVICE[name])

    if name not in _ADVICE:
        raise AttributeError(name)
    return globals().setdefault(name, stand_in(__name__, name, refuse))
