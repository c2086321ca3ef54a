"""Each batch has the rows that it has in Spark, however the query is interrupted."""

import json
from pathlib import Path

import pytest
from support.stream_scenarios import QUERIES, run, write_input

from dstreams import SparkConf, SparkContext
from dstreams.compat import functions as F
from dstreams.sql.errors import StreamingQueryException
from dstreams.sql.session import SparkSession

RECORDED = list(
    map(json.loads, Path(__file__).with_name("recorded.jsonl").read_text().splitlines())
)
STATEFUL = [RECORDED[index] for index in (3, 7, 16, 22, 28)]


def test_every_query_is_recorded():
    assert [(mode, text) for mode, text, _ in RECORDED] == QUERIES


@pytest.mark.parametrize(("mode", "text", "batches"), RECORDED, ids=[one[1] for one in RECORDED])
def test_batches_are_sparks(spark, tmp_path, mode, text, batches):
    write_input(tmp_path, range(6))
    assert run(spark, F, tmp_path, mode, text) == batches


@pytest.mark.parametrize(("mode", "text", "batches"), STATEFUL, ids=[one[1] for one in STATEFUL])
def test_a_failed_batch_is_repeated_on_other_partitions(tmp_path, mode, text, batches):
    write_input(tmp_path, range(6))
    seen = {}

    def launch(partitions, fails_at):
        conf = SparkConf().set("spark.default.parallelism", partitions)
        with SparkContext("inline", conf=conf) as context:
            run(SparkSession(context), F, tmp_path, mode, text, seen, fails_at)

    with pytest.raises(StreamingQueryException, match="batch 3"):
        launch(3, fails_at=3)
    launch(2, fails_at=None)
    assert seen == batches
