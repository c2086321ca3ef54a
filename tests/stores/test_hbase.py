"""`sinks.HBase`, on a stand-in for the Thrift gateway."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from restart.lives import life
from support.hbase import HBaseStandIn
from support.streams import batches_of, save

from dstreams import sinks
from dstreams.errors import SchemaError, ServiceError


def sink_for(server, table, **options):
    return sinks.HBase("127.0.0.1", table, port=server.port, **{"family": "d", **options})


cells = st.dictionaries(st.sampled_from("xy"), st.none() | st.integers(0, 9), max_size=2)


@settings(max_examples=15)
@given(batches_of(st.tuples(st.sampled_from("ab"), cells), most=3))
def test_a_cells_last_put_or_delete_wins(inline, hbase, batches):
    table, expected = hbase.new_table(), {}
    save(inline, batches, sink_for(hbase, table))
    for batch in batches:
        for key, fields in batch:
            expected |= {(key.encode(), f"d:{name}".encode()): n for name, n in fields.items()}
    found = {(k, c): int(n) for k, row in hbase.rows(table).items() for c, n in row.items()}
    assert found == {cell: n for cell, n in expected.items() if n is not None}


def test_cells_carry_the_batch_time_so_an_old_batch_cannot_win(hbase):
    table = hbase.new_table()
    for second, value in [(20, "new"), (10, "old")]:
        with life(None, second) as job:
            job.queue([[("a", value)]]).saveTo(sink_for(hbase, table))
            job.run(1)
    assert hbase.rows(table, include_timestamp=True) == {b"a": {b"d:value": (b"new", 21_000)}}


def test_a_drain_leaves_no_cells_from_the_future(hbase):
    table = hbase.new_table()
    with life(None, time.time(), interval=3600) as job:
        job.queue([[("a", 1)], [("a", 2)]]).saveTo(sink_for(hbase, table))
        job.ssc.drain()
    value, stamp = hbase.rows(table, include_timestamp=True)[b"a"][b"d:value"]
    assert value == b"2"
    assert stamp <= time.time() * 1000


def test_frames_may_fill_several_families(inline, hbase):
    table = hbase.new_table(["d", "e"])
    sink = sink_for(hbase, table, family=None, key=["day", "ad"])
    save(inline, [[(1, "x", 0.5, True)]], sink, {"ad": int, "day": str, "d:p": float, "e:q": bool})
    assert hbase.rows(table) == {b"x:1": {b"d:p": b"0.5", b"e:q": b"true"}}


def test_a_missing_table_is_named_or_created(inline, hbase):
    with pytest.raises(ServiceError, match=r"'absent'.*TableNotFound"):
        save(inline, [[("a", 1)]], sink_for(hbase, "absent"))
    save(inline, [[("a", {"x:y": 1})]] * 2, sink_for(hbase, "absent", create=True))
    assert hbase.rows("absent") == {b"a": {b"d:x:y": b"1"}}
    with pytest.raises(ServiceError, match="NoSuchColumnFamily"):
        save(inline, [[("a", 1)]], sink_for(hbase, "absent", family="e"))


def test_calls_fit_the_frames_of_a_framed_gateway(inline, tmp_path):
    with HBaseStandIn(tmp_path, "framed") as server:
        table = server.new_table()
        sink = sink_for(server, table, transport="framed")
        save(inline, [[("wide", dict.fromkeys(range(5), "x" * 700000))]], sink)
        assert list(map(len, server.rows(table)[b"wide"].values())) == [700_000] * 5
        with pytest.raises(SchemaError, match="2 MB at most"):
            save(inline, [[("a", "x" * (2 << 20))]], sink)


@pytest.mark.parametrize(
    ("record", "message"),
    [(("", {"d:x": 1}), "a row key has"), (("a", None), "name them"), (("a", 1), "family=NAME")],
)
def test_what_cannot_be_stored_stops_the_batch_before_its_commit(inline, hbase, record, message):
    with pytest.raises(SchemaError, match=f"(?s){message}.*was not committed"):
        save(inline, [[record]], sink_for(hbase, "t", family=None))
