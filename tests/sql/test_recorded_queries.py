"""Queries give the answers that were recorded from real Spark, wherever their rows are."""

import json
import time
from pathlib import Path

import pytest
from sql.queries.answers import answer, tables

from dstreams.compat import functions
from dstreams.sql.errors import SqlError
from dstreams.sql.window import Window

RECORDED = Path(__file__).parent / "queries" / "answers.jsonl"
CASES = dict(map(json.loads, RECORDED.read_text().splitlines()))


@pytest.fixture
def in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("partitions", [None, 3], ids=["on the driver", "in partitions"])
def test_answers_are_sparks(spark, in_utc, partitions):
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    names = tables(spark)
    for name, frame in names.items():
        names[name] = (frame.repartition(partitions) if partitions else frame).cache()
        names[name].createOrReplaceTempView(name)
    names |= {"spark": spark, "F": functions, "col": functions.col, "W": Window}
    differences = []
    for case, expected in CASES.items():
        try:
            found = answer(spark, names, case)
        except (SqlError, TypeError) as error:
            found = expected and repr(error)
        except Exception as error:
            found = repr(error)
        if found != expected:
            differences.append(f"{case}\n  Spark: {expected}\n  found: {found}")
    assert not differences, "\n".join(differences)
