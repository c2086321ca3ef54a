"""The column of a frame that holds its event time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dstreams.errors import TimestampError
from dstreams.operators.aggregates.kinds import TIME
from dstreams.operators.event_time.times import EARLIEST, LATEST, NANOSECONDS, Form, to_micros

# What Polars reads just as Python does. It would also take a leap second or a year of two digits.
_USUAL = r"^[12]\d{3}-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)?$"
_SPELLINGS = [f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in "T " for zone in ("", "%#z")]


@dataclass(frozen=True)
class TimeColumn:
    name: str
    dtype: pl.DataType
    unit: str
    # Added to it, in microseconds. A window's time is the last before its end.
    shift: int = 0
    # The column that counts where this one is null.
    otherwise: "TimeColumn | None" = None

    @classmethod
    def find(cls, schema: pl.Schema, name: str, unit: str) -> "TimeColumn":
        if name not in schema:
            raise ValueError(
                f"The event time needs the column {name!r}, and there is only {list(schema)}."
            )
        dtype = schema[name]
        if not (dtype.is_numeric() or isinstance(dtype, pl.Datetime | pl.Date | pl.String)):
            raise TypeError(
                f"The event time {name!r} is of type {dtype}. Make it a Datetime, ISO 8601 text or "
                "a number since the epoch, in the schema or with mapFrames."
            )
        return cls(name, dtype, unit)

    @property
    def form(self) -> Form:
        if self.dtype.is_numeric():
            return "number"
        return "aware" if getattr(self.dtype, "time_zone", None) else "naive"

    def renamed(self, name_of: Callable[[str], str], schema: pl.Schema) -> "TimeColumn":
        found = TimeColumn.find(schema, name_of(self.name), self.unit)
        otherwise = self.otherwise and self.otherwise.renamed(name_of, schema)
        return replace(found, shift=self.shift, otherwise=otherwise)

    def or_else(self, other: "TimeColumn") -> "TimeColumn":
        return replace(self, otherwise=self.otherwise.or_else(other) if self.otherwise else other)

    def changed(self) -> TimestampError:
        return TimestampError(
            f"{self.name!r} was changed after withWatermark, and is now missing or behind the "
            "watermark. Compute the event time before withWatermark."
        )

    def of(self, frame: pl.DataFrame) -> pl.Series:
        """As `micros`. Whole numbers and datetimes that are all readable need no query."""
        column, dtype = frame[self.name], self.dtype
        unit = dtype.time_unit if isinstance(dtype, pl.Datetime) else self.unit
        is_whole = column.dtype == dtype and (dtype == pl.Int64 or isinstance(dtype, pl.Datetime))
        if is_whole and unit != "ns" and len(column) and not (column.has_nulls() or self.otherwise):
            whole, scale = column.to_numpy().view(np.int64), NANOSECONDS[unit] // 1000
            if EARLIEST // scale <= whole.min() and whole.max() <= LATEST // scale:
                return pl.Series(TIME, whole * scale + self.shift)
        return frame.select(self.micros().alias(TIME)).to_series()

    def micros(self) -> pl.Expr:
        """Null where the time is missing or unreadable."""
        micros = self._own_micros() + self.shift if self.shift else self._own_micros()
        return micros.fill_null(self.otherwise.micros()) if self.otherwise else micros

    def _own_micros(self) -> pl.Expr:
        values, nanoseconds = pl.col(self.name), NANOSECONDS[self.unit]
        if isinstance(self.dtype, pl.Datetime):
            nanoseconds = NANOSECONDS[self.dtype.time_unit]
        elif isinstance(self.dtype, pl.Date):
            nanoseconds = 86_400 * NANOSECONDS["s"]
        elif isinstance(self.dtype, pl.String):
            return values.map_batches(_parsed, pl.Int64, is_elementwise=True)
        elif not self.dtype.is_integer():
            values, nanoseconds = (values.cast(pl.Float64) * (nanoseconds / 1000)).round(), 1000
        whole = values.to_physical().cast(pl.Int64, strict=False)
        if nanoseconds == 1:
            return whole // 1000
        scale = nanoseconds // 1000
        return pl.when(whole.is_between(EARLIEST // scale, LATEST // scale)).then(whole * scale)

    def written(self, micros: pl.Expr, grain: int) -> pl.Expr:
        """As the column writes times. `grain` divides all that was added to its own."""
        if isinstance(self.dtype, pl.Datetime):
            times = micros.cast(pl.Datetime("us", self.dtype.time_zone))
            return (
                times if self.dtype.time_unit == "ms" and grain % 1000 else times.cast(self.dtype)
            )
        if isinstance(self.dtype, pl.Date | pl.String):
            return micros.cast(pl.Datetime("us"))
        scale = NANOSECONDS[self.unit] // 1000
        if not scale:
            return micros * 1000
        if self.dtype.is_integer() and not grain % scale:
            return micros // scale
        # Polars would multiply by the reciprocal of a constant, which is off in the last digit.
        return micros / (micros * 0 + scale)


# Finds the event time in the columns of a batch.
FindTime = Callable[[pl.Schema], TimeColumn]


def _parsed(text: pl.Series) -> pl.Series:
    """ISO 8601 text in microseconds. Polars reads the usual spellings, and Python any others."""
    micros = pl.Series(text.name, dtype=pl.Int64).extend_constant(None, len(text))
    usual = text.set(~text.str.contains(_USUAL).fill_null(False), None)
    # A stream mostly keeps to one spelling, so those that fit its first row are tried first.
    for spelling in sorted(_SPELLINGS, key=lambda one: _read(usual.head(1), one).null_count()):
        micros = micros.fill_null(_read(usual, spelling))
        if micros.null_count() == usual.null_count():
            break
    others = micros.is_null().arg_true()
    return micros.scatter(others, pl.Series(map(_or_none, text.gather(others)), dtype=pl.Int64))


def _read(text: pl.Series, spelling: str) -> pl.Series:
    return text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False).to_physical()


def _or_none(text: str | None) -> int | None:
    try:
        return to_micros(text, "s")
    except TimestampError:
        return None
