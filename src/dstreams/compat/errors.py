"""Errors of Spark's JVM, which scripts name in `except`. dstreams raises none of them."""

from dstreams.errors import DStreamsError
from dstreams.sql.errors import AnalysisException


class ArithmeticException(DStreamsError):
    pass


class ArrayIndexOutOfBoundsException(DStreamsError):
    pass


class DateTimeException(DStreamsError):
    pass


class NumberFormatException(ValueError):
    pass


class PickleException(DStreamsError):
    pass


class PythonException(DStreamsError):
    pass


class SessionNotSameException(DStreamsError):
    pass


class SparkNoSuchElementException(DStreamsError):
    pass


class SparkRuntimeException(DStreamsError):
    pass


class SparkUpgradeException(DStreamsError):
    pass


class StreamingPythonRunnerInitializationException(DStreamsError):
    pass


class StreamingQueryException(DStreamsError):
    pass


class TempTableAlreadyExistsException(AnalysisException):
    pass


class UnknownException(DStreamsError):
    pass


class UnsupportedOperationException(DStreamsError):
    pass
