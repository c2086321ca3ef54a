"""The table that cases run on: a column of awkward values for each kind of argument."""

import datetime as dt
import random
import struct
from decimal import Decimal

NAN, INF = float("nan"), float("inf")


def single(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def moments(zone):
    texts = [
        "2024-03-10 14:05:09.123456",
        "2024-03-10 06:59:59.999999",
        "2024-03-10 07:00:00",
        "2024-11-03 05:30:00",
        "2024-11-03 06:30:00",
        "1969-12-31 23:59:59.5",
        "2024-02-29 02:30:00",
        "2023-01-31 00:00:00",
        "2024-12-30 23:00:00.010",
        "2150-07-01 12:00:00",
        "1970-01-01 00:00:00",
        "1880-05-05 05:05:05",
        "2024-03-09 07:30:00",
        "0987-06-05 04:03:02",
        "2021-01-03 12:00:00",
    ]
    return [dt.datetime.fromisoformat(text).replace(tzinfo=zone) for text in texts]


def any_moment(rng):
    span = rng.choice([2 * 10**9, 2 * 10**9, 10**10])
    gap = dt.timedelta(seconds=rng.randint(-span // 5, span), microseconds=rng.choice([0, 1, 5000]))
    return dt.datetime(1970, 1, 1) + gap


def any_double(rng):
    rough = rng.uniform(-1, 1) * 10.0 ** rng.randint(-9, 25)
    return rng.choice(
        [rough, round(rng.uniform(-99, 99), rng.randint(0, 4)), float(f"{rough:.2g}")]
    )


def any_text(alphabet, most):
    return lambda rng: "".join(rng.choices(alphabet, k=rng.randint(0, most)))


def any_whole(bits):
    return lambda rng: rng.randrange(-(size := 2 ** rng.randint(1, bits - 1)), size)


def any_decimal(precision, scale):
    def draw(rng):
        size = 10 ** rng.randint(1, precision) - 1
        return Decimal(f"{rng.randint(-size, size)}E-{scale}")

    return draw


def any_time_text(rng):
    text = any_moment(rng).isoformat(rng.choice(" T"))
    text = text[: rng.choice([4, 7, 10, 13, 16, 19, 19, 26, 26, rng.randint(0, 26)])]
    return text + rng.choice(["", "", "", "Z", "+02:00", " PST", "-0330", " ", "x", " Asia/Tokyo"])


def decimals(*texts):
    return [Decimal(text) for text in texts]


TEXTS = [
    "Hello World", "", " a,b,,c ", "éa.b-c foo_bar", "ß İ ǆ", "日本語😀x", "a", "AbC", "a\tb\nc\n",
    "100%_\\", "aaa", "o", "it's \"q\"", "12 ab 345", "b",
]  # fmt: skip
NUMBER_TEXTS = [
    "10", " -3 ", "007", "1.5", "1e2", "", "abc", "2147483648", "NaN", "-.5", "+7", "1.", "-inf",
    "true", "9223372036854775808", "1d", "0", "0x1p3", "1_0", "N", "\t8\n", "0.005", "٣", ".", "-0",
]  # fmt: skip
TIME_TEXTS = [
    "2024-03-10 14:05:09", "2024-03-10 02:30:00", "2024-11-03 01:30:00", "2024-03-10T14:05:09.123Z",
    "2024-02-30", "2024-1-5", "2024-03-10T14:05:09+02:00", "", "2023-12-31", " 2021-07-04 9:30 ",
    "10/Mar/2024:14:05:09 +0100", "2024", "2024-03-10 24:00:00", "1969-12-31 23:59:59.9999999",
    "2024-03-10 14:05:09 America/Los_Angeles", "20240310", "2016-12-31 23:59:60", "-0044-03-15",
]  # fmt: skip
JSON_TEXTS = [
    '{"a":1,"b":{"c":"x"},"l":[1,2],"f":1.50,"ok":true}', '{"a":"2","b":null,"l":[]}', "", "broken",
    '{"a": 3000000000, "l": [{"q": 1}], "f": 1e3}', "[1,2]", "{}", "null", "{'a':1}",
    '{"a":1.5,"b":{"c":"é\\n","d":2},"f":"NaN"}', '[{"a":1},{"a":2}]', '{"a":1,"a":2}', '{"a":1',
    '{"A":5,"t":"2024-03-10T14:05:09Z","ok":"true"}',
]  # fmt: skip
DATES = [moment.date() for moment in moments(None)]
DOUBLES = [2.5, -2.5, 0.0, -0.0, NAN, INF, 1e7, 0.125, 1.005, -1e-4, 1e300, 3.0, -INF, 49.0, 2e23]
WHOLES = [7, -7, 0, 1, -1, 2, 100, 25]


def wholes(name, bits):
    return (
        name,
        [*WHOLES[:5], 2 ** (bits - 1) - 1, -(2 ** (bits - 1)), *WHOLES[5:]],
        any_whole(bits),
    )


# The columns of each kind, their type, their awkward values, and a way to draw others.
KINDS = {
    "b b2": ("boolean", [True, False], None),
    "i8": wholes("tinyint", 8),
    "i16": wholes("smallint", 16),
    "i i2": wholes("int", 32),
    "n n2": wholes("bigint", 64),
    "k k2": ("int", [2, 0, -1, 1, 3, -3, 5, 12, 31, -2], None),
    "ep": ("bigint", [1710079509, 0, -1, 1730611800, 1710079509123, 86399], any_whole(34)),
    "f": (
        "float",
        [*map(single, [1.1, -2.5, 0.0, NAN, INF, 1e7, 3e38, 1e-4])],
        lambda rng: single(any_double(rng)),
    ),
    "x x2": ("double", DOUBLES, any_double),
    "m m2": (
        "decimal(10,2)",
        decimals("10.25", "-3.35", "0", "0.05", "99999999.99", "-2.5", "1"),
        any_decimal(10, 2),
    ),
    "wide": (
        "decimal(38,18)",
        decimals("1.5", "-1E-18", "0", "9" * 20, "2.675"),
        any_decimal(38, 18),
    ),
    "s s2": ("string", TEXTS, any_text("abAB ,.é1_-😀", 40)),
    "num": ("string", NUMBER_TEXTS, any_text("0112359.-e ", 5)),
    "ts": ("string", TIME_TEXTS, any_time_text),
    "js": ("string", JSON_TEXTS, None),
    "csv": (
        "string",
        ["1,a,2.5", "", ",,", 'x,"b,c",1', "2", "3, b ,4,5", '4,"q""r",NaN'],
        any_text('1a,," .', 8),
    ),
    "url": (
        "string",
        ["https://ex.com/p/q?x=1&y=2#f", "http://u:p@a.ex.org:80/", "ftp://h/a%20b", "a b+c", ""],
        None,
    ),
    "raw": ("binary", [b"abc", b"", "é😀".encode(), b"\x00\x01", b"12"], None),
    "t t2": ("timestamp", moments(dt.UTC), lambda rng: any_moment(rng).replace(tzinfo=dt.UTC)),
    "ntz": ("timestamp_ntz", moments(None), any_moment),
    "d d2": ("date", DATES, lambda rng: any_moment(rng).date()),
    "gap": (
        "interval day to second",
        [dt.timedelta(seconds=n) for n in (90, 86400, -0.5, 0, -90061.25)],
        None,
    ),
    "arr arr2": (
        "array<int>",
        [[3, 1, 2, 1], [], [5, None], [1], [None], [2, 3], [-1, 2**31 - 1]],
        None,
    ),
    "xs": ("array<double>", [[1.5, NAN, -0.0, 0.0], [], [None, 2.5], [INF, 1e7]], None),
    "tags": ("array<string>", [["x", "y"], [], ["z", None], ["", "é", "a", "a"], ["b"]], None),
    "mp": ("map<string,int>", [{"a": 1}, {}, {"a": 2, "b": 3}, {"c": None}], None),
    "st st2": (
        "struct<a:int,b:string>",
        [(1, "x"), (None, "y"), (1, None), (2, ""), (None, None)],
        None,
    ),
}
TYPES = {name: kind[0] for names, kind in KINDS.items() for name in names.split()}
SCHEMA = "id int not null, g int not null, " + ", ".join(map(" ".join, TYPES.items()))


def rows(seed=None, count=14):
    """With no seed, the rows that recorded cases use: each column's first awkward values."""
    rng, columns = random.Random(seed), [range(count), [row % 4 for row in range(count)]]
    for names, (_, awkward, draw) in KINDS.items():
        pool = [*awkward[:2], None, *awkward[2:]]
        for place, _ in enumerate(names.split()):
            if seed is None:
                picks = [
                    row if not place else row * 3 + 1 + row // len(pool) for row in range(count)
                ]
                columns.append([pool[pick % len(pool)] for pick in picks])
            else:
                is_drawn = [draw and rng.random() < 0.5 for _ in range(count)]
                columns.append([draw(rng) if drawn else rng.choice(pool) for drawn in is_drawn])
    return list(zip(*columns, strict=True))
