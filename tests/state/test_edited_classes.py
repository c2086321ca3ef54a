"""Stored instances of a class that has been edited get its fields by name, or are refused."""

import pickle
import sys
import types

import pytest
from restart.lives import life, published
from support.scripts import printed_by
from support.streams import add_to_state

from dstreams import StateSpec, StoredState, sinks
from dstreams.errors import CheckpointError
from dstreams.storage.pickles import dumps, dumps_flat, loads

IMPORTS = """
import attrs, msgspec, pydantic
from dataclasses import dataclass, field
from typing import NamedTuple
"""
HEADS = {
    "dataclass": "@dataclass\nclass Meter:",
    "slots": "@dataclass(slots=True)\nclass Meter:",
    "frozen slots": "@dataclass(frozen=True, slots=True)\nclass Meter:",
    "NamedTuple": "class Meter(NamedTuple):",
    "attrs": "@attrs.define\nclass Meter:",
    "attrs with a dict": "@attrs.frozen(slots=False)\nclass Meter:",
    "struct": "class Meter(msgspec.Struct):",
    "struct by keyword": "class Meter(msgspec.Struct, kw_only=True):",
    "pydantic": "class Meter(pydantic.BaseModel):",
}
UNHASHABLE = ["dataclass", "slots", "attrs", "struct", "struct by keyword", "pydantic"]


@pytest.fixture
def define(monkeypatch):
    """Defines `Meter` anew, in one module."""

    def define(head, *lines):
        module = types.ModuleType("meters")
        monkeypatch.setitem(sys.modules, "meters", module)
        exec("\n    ".join([IMPORTS + HEADS.get(head, head), *lines]), vars(module))
        return module.Meter

    return define


@pytest.mark.parametrize("dump", [dumps, dumps_flat])
@pytest.mark.parametrize("kind", HEADS)
def test_fields_are_reordered_and_added(define, kind, dump):
    old = define(kind, "total: int", "peak: int")
    data = dump({"inner": [old(total=1, peak=3)]})
    assert loads(data) == pickle.loads(data) == {"inner": [old(total=1, peak=3)]}
    new = define(kind, "peak: int", "site: str = 'x'", "total: int = 0")
    assert loads(data) == {"inner": [new(total=1, peak=3, site="x")]}


@pytest.mark.parametrize(
    ("kind", "default"),
    [
        ("slots", "field(default_factory=list)"),
        ("attrs", "attrs.Factory(list)"),
        ("struct", "msgspec.field(default_factory=list)"),
        ("NamedTuple", "[]"),
        ("pydantic", "[]"),
    ],
)
def test_instances_do_not_share_a_default(define, kind, default):
    old = define(kind, "total: int")
    data = dumps([old(total=1), old(total=2)])
    define(kind, "total: int", f"seen: list = {default}")
    first, second = loads(data)
    first.seen.append(1)
    assert (first.seen, second.seen) == ([1], [])


@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (["total: int", "peak: int", "site: str"], "'site' has no default"),
        (["peak: int", "amount: int = 0"], r"lost \['total'\] and gained \['amount'\]"),
    ],
)
def test_what_would_be_a_guess_is_refused(define, kind, fields, reason):
    data = dumps(define(kind, "total: int", "peak: int")(total=1, peak=2))
    define(kind, *fields)
    with pytest.raises(CheckpointError, match=reason):
        loads(data)


@pytest.mark.parametrize("kind", HEADS)
def test_a_field_may_go_unless_the_class_could_be_a_key(define, kind):
    data = dumps(define(kind, "total: int", "peak: int")(total=1, peak=2))
    new = define(kind, "peak: int")
    if kind in UNHASHABLE:
        assert loads(data) == new(peak=2)
    else:
        with pytest.raises(CheckpointError, match="keys that differed could become one"):
            loads(data)


def test_another_kind_of_class(define):
    data = dumps(define("dataclass", "total: int")(1))
    new = define("frozen slots", "total: int", "site: str = 'x'")
    assert loads(data) == new(1)
    define("NamedTuple", "total: int")
    with pytest.raises(CheckpointError, match="another kind"):
        loads(data)


def test_a_plain_class_has_the_fields_that_its_constructor_sets(define):
    data = dumps(define("class Meter:", "def __init__(self, n): self.total = n")(5))
    constructor = "def __init__(self, n): self.total = n; self.seen = []"
    define("class Meter:", constructor)
    with pytest.raises(CheckpointError, match="'seen' has no default"):
        loads(data)
    define("class Meter:", "seen = []", constructor)
    assert vars(loads(data)) == {"total": 5, "seen": []}
    define("class Meter:", constructor, "def __setstate__(self, old): self.__init__(old['total'])")
    assert vars(loads(data)) == {"total": 5, "seen": []}


@pytest.mark.parametrize("kind", HEADS)
def test_a_pickle_with_no_note_of_the_fields(define, kind):
    old = define(kind, "total: int", "peak: int = 9")
    data = pickle.dumps(old(total=1, peak=2), 5)
    assert loads(data) == old(total=1, peak=2)
    new = define(kind, "total: int", "site: str = 'x'", "peak: int = 9")
    if kind in ("frozen slots", "NamedTuple", "struct"):
        with pytest.raises(CheckpointError, match="names were not stored"):
            loads(data)
    else:
        assert loads(data) == new(total=1, peak=2, site="x")


def test_an_unset_field_is_no_sign_of_an_edit(define):
    meter = define("dataclass", "total: int", "cache: dict = field(init=False)")(1)
    meter.extra = 2
    for data in dumps(meter), pickle.dumps(meter, 5):
        assert vars(loads(data)) == {"total": 1, "extra": 2}


@pytest.mark.parametrize("kind", ["frozen slots", "NamedTuple"])
def test_keys_and_panes_meet_their_edited_equals(define, tmp_path, kind):
    def run(start, meter):
        with life(tmp_path, start, partitions=3) as job:
            pairs = job.timed({start + 1: [(meter(n), 1) for n in range(8)]})
            totals = job.watch(pairs.mapWithState(StateSpec.function(add_to_state), name="totals"))
            counts = job.watch(pairs.reduceByKeyAndWindow(int.__add__, None, 5, 1), "counts")
            job.run(1)
        return totals[start + 1], counts[start + 1]

    order = "def __lt__(self, other): return self.n < other.n"
    run(0, define(kind, "n: int", order))
    new = define(kind, "n: int", "site: str = 'x'", order)
    expected = [(new(n), 2) for n in range(8)]
    assert run(1, new) == (expected, expected)


def test_a_refusal_comes_at_the_restart_and_is_no_dead_letter(define, tmp_path):
    def run(start, meter, key):
        with life(tmp_path / "checkpoint", start) as job:
            job.ssc.deadLetters(sinks.Files(tmp_path / "dead", "json"))
            spec = StateSpec.function(lambda key, value, state: state.update(meter(value)))
            job.watch(job.timed({start + 1: [(key, 1)]}).mapWithState(spec, name="meters"))
            job.run(1)

    run(0, define("dataclass", "total: int"), "a")
    with pytest.raises(CheckpointError, match="Meter"):
        run(1, define("dataclass", "amount: int = 0"), "b")
    assert published(tmp_path / "dead") == []
    new = define("dataclass", "total: int", "seen: list = field(default_factory=list)")
    with StoredState(tmp_path / "checkpoint", "meters") as state:
        assert state.asDict() == {"a": new(1, [])}


SCRIPT = """
{imports}
from dstreams import SparkContext, StreamingContext

{head}
    total: int
    {added}

ssc = StreamingContext(SparkContext("local[1]"), 1)
ssc.checkpoint("checkpoint", resume=True)
meters = ssc.queueStream([[("a", 1)]] * {batches}).updateStateByKey(
    lambda new, old: old or Meter(total=5), name="meters"
)
meters.foreachRDD(lambda rdd: print(rdd.values().collect()))
ssc.drain()
"""


def test_a_class_of_the_script_in_real_workers(tmp_path):
    script = {"imports": "import attrs", "head": HEADS["attrs"]}
    printed_by(tmp_path, SCRIPT.format(**script, added="", batches=1))
    edited = SCRIPT.format(**script, added="seen: list = attrs.Factory(list)", batches=2)
    assert printed_by(tmp_path, edited) == ["[Meter(total=5, seen=[])]"]
