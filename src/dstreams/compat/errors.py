"""Errors of Spark's JVM, which scripts name in `except`. dstreams raises none of them."""

from dstreams.errors import DStreamsError


class PickleException(DStreamsError):
    pass


class SessionNotSameException(DStreamsError):
    pass


class StreamingPythonRunnerInitializationException(DStreamsError):
    pass


class UnknownException(DStreamsError):
    pass
