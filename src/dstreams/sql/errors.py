"""What goes wrong in a query."""

from dstreams.errors import DStreamsError


class AnalysisException(DStreamsError):
    """A query names a view, column or function that does not exist, or mixes types."""


class ParseException(AnalysisException):
    """Text is not valid Spark SQL."""


class QueryExecutionException(DStreamsError):
    """A query failed on a value."""


def no_structured_streaming(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"{name} is part of Structured Streaming, which dstreams does not have. For a stream of "
        "tables, use ssc.frameStream(path, format=..., schema=...) on a StreamingContext."
    )


def not_in_dstreams(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"dstreams does not have {name}. Do that step in Python, on df.rdd or df.toPandas()."
    )
