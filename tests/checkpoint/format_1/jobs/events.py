"""The input of the jobs that have keys of many types. Times are seconds after `ZERO`."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl

ZERO = 1_699_999_200
DELAY = 10
BERLIN = ZoneInfo("Europe/Berlin")
LATE = (-100, "a", 99)
# Each is a time, a key and a value.
EVENTS = [
    [(1, "a", 5), (3, "b", 7), (12, "a", 2)],
    [(8, "a", 9), (21, "b", 4), (14, "c", -3)],
    [(25, "a", 1), (17, "b", 3), LATE, (24, "c", 6)],
    [(19, "a", 8), (31, "c", 2), (25, "a", 1)],
    [(23, "b", 10), (36, "a", 3), (26, "b", 6), (24, "c", 6)],
    [(29, "c", 4), (47, "b", 5)],
    [(200, "a", 0)],
]
OTHERS = [
    [(4, "a", 100), (12, "c", 200)],
    [(21, "a", 300)],
    [(25, "b", 400), (22, "a", 500)],
    [(31, "b", 600)],
    [(27, "a", 700), (36, "c", 800)],
    [(47, "a", 900)],
    [(200, "c", 0)],
]
# A column's type, and its values for the keys a, b and c.
KEYS = {
    "text": (pl.String, ["é", "", None]),
    "whole": (pl.Int64, [-1, 2**62, 0]),
    "real": (pl.Float64, [2.5, float("inf"), -1e-9]),
    "flag": (pl.Boolean, [True, False, None]),
    "raw": (pl.Binary, [b"\xff", b"", b"x"]),
    "money": (pl.Decimal(10, 2), [Decimal("0.10"), Decimal("-7.00"), Decimal("12.34")]),
    "day": (pl.Date, [date(2024, 2, 29), date(1969, 12, 31), None]),
    "hour": (pl.Time, [time(0), time(12, 30), time(23, 59, 59, 5)]),
    "span": (pl.Duration("us"), [timedelta(0), timedelta(1, 2, 3), timedelta(-1)]),
    "naive": (pl.Datetime("ms"), [datetime(2024, month, 1, 12) for month in (1, 7, 12)]),
    "zoned": (
        pl.Datetime("us", "Europe/Berlin"),
        [
            datetime(2024, 1, 1, 12, tzinfo=BERLIN),
            datetime(2024, 7, 1, 12, tzinfo=BERLIN),
            datetime(2024, 10, 27, 3, 30, tzinfo=BERLIN),
        ],
    ),
    "offset": (
        pl.Datetime("ns", "UTC"),
        [datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=h))) for h in (0, 5.5, -8)],
    ),
    'größe, "kg" (net)': (pl.String, ["x", "y", "z"]),
    "sum(v)": (pl.Int32, [1, 2, 3]),
}
GROUPINGS = {f"key{n}": [name] for n, name in enumerate(KEYS)} | {
    "several": ["text", "zoned", "day"],
    "none": [],
}
SCHEMA = {
    "ts": pl.Int64,
    "at": pl.Datetime("us", "Europe/Berlin"),
    "k": pl.String,
    "v": pl.Int64,
    "half": pl.Float64,
    **{name: kind for name, (kind, _) in KEYS.items()},
}
# By the name of its result, each aggregate and its column.
AGGREGATES = {
    "rows": ("count", None),
    "texts": ("count", "text"),
    "total": ("sum", "v"),
    "halves": ("sum", "half"),
    "odd total": ("sum", "sum(v)"),
    "least": ("min", "v"),
    "most": ("max", "v"),
    "latest": ("max", "at"),
    "mean": ("mean", "v"),
    "first": ("first", "v"),
    "last": ("last", "v"),
    "first time": ("first", "at"),
    "last name": ("last", 'größe, "kg" (net)'),
}


def instant(seconds):
    return datetime.fromtimestamp(seconds, UTC).astimezone(BERLIN)


def row(seconds, key, value):
    keys = {name: values["abc".index(key)] for name, (_, values) in KEYS.items()}
    ts = ZERO + seconds
    return {"ts": ts, "at": instant(ts), "k": key, "v": value, "half": value / 2, **keys}


def rows(batches):
    return [[row(*event) for event in batch] for batch in batches]
