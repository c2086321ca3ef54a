"""What the window rules need of rows and of frames, so that each rule is written once."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import polars as pl

from dstreams.operators.event_time.records import Arrivals
from dstreams.operators.event_time.times import Mark
from dstreams.operators.layouts import (
    Layout,
)
from dstreams.pipeline.flow import Flow

# Whether a pane or a session has records in this batch.
CHANGED = "dstreams.changed"


class Totals(Protocol):
    """Partial results, as the key columns, the bounds and the parts of a frame."""

    @property
    def keys(self) -> Sequence[str]: ...

    @property
    def width(self) -> int:
        """How many columns `parts` gives."""

    @property
    def merges(self) -> Sequence[pl.Expr]:
        """Aggregations of a group's parts, which `collect` completes."""

    @property
    def layout(self) -> Layout: ...

    def collect(self, groups: pl.LazyFrame) -> pl.DataFrame: ...

    def receive(self, summaries: Sequence[Any]) -> list[pl.DataFrame]:
        """The partial results that the map side sent."""

    def evidence(self, arrivals: Arrivals, is_late: Sequence[bool]) -> Any:
        """As for `Records`."""

    def python_keys(self, frame: pl.DataFrame) -> Sequence[Any]: ...

    def parts(self, frame: pl.DataFrame) -> list[Sequence[Any]]:
        """Columns of values that state can hold."""

    def frame(self, keys: Sequence[Any], parts: Sequence[Sequence[Any]]) -> pl.DataFrame:
        """The inverse of `python_keys` and `parts`."""

    def results(self, windows: pl.DataFrame, mark: Mark) -> Iterable[Any]:
        """A chunk of the operator's output."""


def received(totals: Totals, flow: Flow) -> tuple[list[pl.DataFrame], list[Arrivals]]:
    """The partial results of all records, and apart those records that may be late."""
    sent = list(flow.rows())
    summaries = [one for one in sent if not isinstance(one, Arrivals)]
    return totals.receive(summaries), [one for one in sent if isinstance(one, Arrivals)]


def with_arrivals(earlier: pl.DataFrame, arrived: Sequence[pl.DataFrame]) -> pl.LazyFrame:
    """In the order of arrival, with the column `CHANGED`."""
    frames = [earlier.with_columns(pl.lit(False).alias(CHANGED))]
    frames += (frame.with_columns(pl.lit(True).alias(CHANGED)) for frame in arrived)
    return pl.concat(frames, how="diagonal_relaxed").lazy()
