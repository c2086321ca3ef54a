"""The format of `saveAsPickleFile`: a header, pickled lists of records, and a pickled None."""

import pickle
from collections.abc import Iterator

from dstreams.errors import InputError
from dstreams.pipeline.flow import Flow, Portion
from dstreams.pipeline.loops import Chunks
from dstreams.storage.lines import Span
from dstreams.storage.pickles import dumps
from dstreams.storage.urls import open_for_reading

_HEADER = b"dstreams pickles 1\n"


def pickle_blocks(flow: Flow) -> Iterator[bytes]:
    yield _HEADER
    portion = Portion()
    for rows in flow.portions(portion):
        data = dumps(list(rows))
        portion.adjust(len(rows), len(data))
        yield data
    yield dumps(None)


def read_pickles(span: Span) -> Chunks:
    with open_for_reading(span.path) as file:
        if file.read(len(_HEADER)) != _HEADER:
            raise InputError(
                f"{span.path} was not written by dstreams' saveAsPickleFile. Spark's pickle files "
                "are Hadoop sequence files: save that data from Spark as text or Parquet."
            )
        try:
            yield from iter(lambda: pickle.load(file), None)
        except (EOFError, pickle.UnpicklingError):
            raise InputError(f"{span.path} is cut short or damaged. Save it again.") from None
