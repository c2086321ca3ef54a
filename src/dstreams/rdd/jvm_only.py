"""PySpark's methods that need Hadoop or a JVM. Each says what to use instead."""

from typing import Any, NoReturn

READING = "Read with textFile, binaryFiles or pickleFile, or use a client in mapPartitions."
WRITING = "Use saveAsTextFile or saveAsPickleFile, or write with a client in foreachPartition."
RESOURCES = "Choose the number of workers with local[N]."
PROFILING = "Run cProfile inside a mapPartitions function, or a sampling profiler on a worker."


def unsupported(name: str, advice: str) -> NotImplementedError:
    return NotImplementedError(f"{name} needs Spark's JVM, which dstreams does not have. {advice}")


class Refused:
    """Stands in a class for such a method."""

    def __init__(self, advice: str) -> None:
        self._advice = advice
        self.__doc__ = f"Not supported. {advice}"

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise unsupported(self._name, self._advice)


def no_gateway(owner: object) -> NoReturn:
    # An AttributeError, so that code which probes with hasattr carries on.
    raise AttributeError(
        "dstreams has no JVM to call into. For logging use sc.setLogLevel or Python's logging, "
        "and for Hadoop's file systems use fsspec."
    )
