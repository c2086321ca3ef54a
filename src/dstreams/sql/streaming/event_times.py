"""The columns that watermarks are on."""

from collections.abc import Sequence

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.errors import AnalysisException
from dstreams.sql.expressions import Attribute


def event_time(columns: Sequence[Attribute]) -> Attribute | None:
    """The column that a watermark is on."""
    found = list(dict.fromkeys(column for column in columns if column.delay is not None))
    if len(found) > 1:
        raise AnalysisException(
            f"[MULTIPLE_EVENT_TIME_COLUMNS] {found[0].name} and {found[1].name} are both event "
            "times. Drop one of them before the stateful operator."
        )
    return found[0] if found else None


def microseconds_of(column: str, kind: t.DataType) -> pl.Expr:
    """A window counts by its end."""
    time = pl.col(column).struct.field("end") if isinstance(kind, t.StructType) else pl.col(column)
    return time.cast(pl.Int64)
