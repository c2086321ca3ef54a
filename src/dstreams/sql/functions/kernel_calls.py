"""Runs a kernel as an expression, and turns the nulls that it makes into Spark's errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.errors import ArithmeticException, IllegalArgumentException
from dstreams.sql.kernels.series import where
from dstreams.sql.kernels.zones import Zone, zone_named
from dstreams.sql.values import polars_type

# It takes and gives dates as days, and timestamps and intervals as microseconds or months.
Kernel = Callable[..., pl.Series]

_ADVICE = " Set spark.sql.ansi.enabled to false, or use a try_ function, to go on past such values."


@dataclass(frozen=True)
class Failure:
    """An error for a row. Its message has a `{}` for each value that it shows."""

    kind: type[Exception]
    message: str

    def __call__(self, *values: object) -> Exception:
        return self.kind(self.message.format(*(f"{value!r:.200}" for value in values)))

    def if_ansi(self, context: Context) -> "Failure | None":
        return Failure(self.kind, self.message + _ADVICE) if context.ansi else None


OVERFLOW = Failure(ArithmeticException, "[ARITHMETIC_OVERFLOW] A result overflows its type.")


def checked(kernel: Kernel, kind: t.DataType, failure: Failure | None) -> Kernel:
    """The kernel on columns of Spark's types. A null from values that are not null fails."""
    return partial(_run, kernel, polars_type(kind), failure)


def computed(
    context: Context,
    kernel: Kernel,
    arguments: Sequence[Typed],
    kind: t.DataType,
    failure: Failure | None = None,
    nullable: bool = False,
    name: str = "",
) -> Typed:
    inputs = [argument.expr for argument in arguments]
    return Typed(
        context.batches(checked(kernel, kind, failure), inputs, kind), kind, nullable, name
    )


def null_of(kind: t.DataType, name: str = "") -> Typed:
    return Typed(pl.lit(None, polars_type(kind)), kind, True, name)


def labelled(label: str, *arguments: Typed | str) -> str:
    names = (one if isinstance(one, str) else one.name for one in arguments)
    return f"{label}({', '.join(names)})"


def zone_of(name: str) -> Zone:
    if (zone := zone_named(name)) is None:
        raise IllegalArgumentException(
            f"[INVALID_TIMEZONE] {name!r} is not a time zone. Give a region such as "
            "'Europe/Paris', or an offset such as '+02:00'."
        )
    return zone


def _run(
    kernel: Kernel, dtype: pl.DataType, failure: Failure | None, *columns: pl.Series
) -> pl.Series:
    result = kernel(
        *(c.to_physical().cast(pl.Int64) if c.dtype.is_temporal() else c for c in columns)
    )
    if result.dtype != dtype:
        result = result.cast(pl.Int32 if dtype == pl.Date else dtype, strict=False).cast(dtype)
    if failure is not None and result.has_nulls():
        is_bad = result.is_null()
        for column in columns:
            is_bad &= column.is_not_null()
        if is_bad.any():
            row = is_bad.arg_true()[0]
            raise failure(
                *((c.to_physical() if c.dtype.is_temporal() else c)[row] for c in columns)
            )
    return result


def chosen_by(setting: Typed, choose: Callable[[str], Kernel]) -> Kernel:
    """A kernel whose first column, such as a pattern or a zone, chooses one for the others.

    A constant chooses when the plan is built, so that a bad one is refused then.
    """
    if setting.is_constant and setting.value is not None:
        fixed = choose(setting.value)
        return lambda _, *columns: fixed(*columns)

    def by_row(settings: pl.Series, *columns: pl.Series) -> pl.Series:
        result = pl.Series(dtype=pl.Null).extend_constant(None, len(settings))
        for text in settings.filter(columns[0].is_not_null()).drop_nulls().unique():
            result = where(settings == text, choose(text)(*columns), result)
        return result

    return by_row
