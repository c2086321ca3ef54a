"""Records leave an operator in the order of their input, whatever its key and its partitions."""

import random

import pytest
from event_time.helpers import collect
from restart.lives import life

SCHEMA = {"id": int, "t": int}


def run(partitions, kind, operator, *inputs, master="inline"):
    with life(None, master=master, partitions=partitions) as job:
        streams = []
        for batches in inputs:
            stream = job.ssc.queueStream([job.ssc.sparkContext.parallelize(b, 3) for b in batches])
            streams.append(
                (stream if kind == "rows" else stream.toFrames(SCHEMA)).withWatermark("t", 99)
            )
        result = operator(*streams)
        records = collect(result if kind == "rows" else result.rows())
        job.ssc.drain(final=True)
    return records


@pytest.mark.parametrize("kind", ["rows", "frames"])
@pytest.mark.parametrize(("partitions", "master"), [(1, "inline"), (5, "inline"), (2, "local[2]")])
def test_dropping_duplicates(partitions, master, kind):
    draw = random.Random(1).randrange
    batches = [[{"id": draw(5000), "t": draw(50)} for _ in range(3000)] for _ in range(2)]
    firsts = {}
    for record in batches[0] + batches[1]:
        firsts.setdefault(record["id"], record)
    distinct = run(partitions, kind, lambda s: s.dropDuplicates("id"), batches, master=master)
    assert distinct == list(firsts.values())


@pytest.mark.parametrize("kind", ["rows", "frames"])
@pytest.mark.parametrize("partitions", [1, 4])
def test_a_join_has_the_order_of_its_left_input(partitions, kind):
    ids = random.Random(2).sample(range(60), 60)
    records = [{"id": id, "t": place} for place, id in enumerate(ids)]
    lefts, rights = [records[:30], records[30:]], [[], sorted(records[10:], key=str)]
    pairs = run(partitions, kind, lambda a, b: a.joinWithin(b, 5, "id", "left"), lefts, rights)
    assert [pair[0] if kind == "rows" else pair["id"] for pair in pairs] == ids[10:] + ids[:10]
