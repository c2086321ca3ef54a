"""PySpark's methods that need Hadoop or a JVM. Each says what to use instead."""

from collections.abc import Callable
from typing import Any, NoReturn

_READING = "Read with textFile, binaryFiles or pickleFile, or use a client in mapPartitions."
_WRITING = "Use saveAsTextFile or saveAsPickleFile, or write with a client in foreachPartition."
PROFILING = "Run cProfile inside a mapPartitions function, or a sampling profiler on a worker."


def unsupported(name: str, advice: str) -> NotImplementedError:
    return NotImplementedError(f"{name} needs Spark's JVM, which dstreams does not have. {advice}")


def _refusal(name: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise unsupported(name, advice)

    refuse.__name__ = name
    refuse.__doc__ = f"Not supported. {advice}"
    return refuse


def _no_gateway(owner: object) -> NoReturn:
    # An AttributeError, so that code which probes with hasattr carries on.
    raise AttributeError(
        "dstreams has no JVM to call into. For logging use sc.setLogLevel or Python's logging, "
        "and for Hadoop's file systems use fsspec."
    )


class JvmOnlyRDD:
    saveAsHadoopDataset = _refusal("saveAsHadoopDataset", _WRITING)
    saveAsHadoopFile = _refusal("saveAsHadoopFile", _WRITING)
    saveAsNewAPIHadoopDataset = _refusal("saveAsNewAPIHadoopDataset", _WRITING)
    saveAsNewAPIHadoopFile = _refusal("saveAsNewAPIHadoopFile", _WRITING)
    saveAsSequenceFile = _refusal("saveAsSequenceFile", _WRITING)
    withResources = _refusal("withResources", "Choose the number of workers with local[N].")
    _jrdd = property(_no_gateway)

    def getResourceProfile(self) -> None:
        return None


class JvmOnlyContext:
    hadoopFile = _refusal("hadoopFile", _READING)
    hadoopRDD = _refusal("hadoopRDD", _READING)
    newAPIHadoopFile = _refusal("newAPIHadoopFile", _READING)
    newAPIHadoopRDD = _refusal("newAPIHadoopRDD", _READING)
    sequenceFile = _refusal("sequenceFile", _READING)
    show_profiles = _refusal("show_profiles", PROFILING)
    dump_profiles = _refusal("dump_profiles", PROFILING)
    _jvm = _jsc = _gateway = property(_no_gateway)

    @property
    def resources(self) -> dict[str, Any]:
        return {}
