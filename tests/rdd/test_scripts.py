"""Closures and classes of a real script, and what its end leaves behind."""

import signal
import subprocess

import psutil
import pytest
from support.faults import wait_until
from support.scripts import command, printed_by, run_script
from support.workers import has_ended

DEFINITIONS = """
import collections, dataclasses, enum, os, typing
from pyspark import SparkContext
from dstreams import ManualClock, StateSpec, StreamingContext

Point = collections.namedtuple("Point", "x")
Renamed = collections.namedtuple("Row", "x")

class Typed(typing.NamedTuple):
    x: int

@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    x: int

@dataclasses.dataclass(slots=True, unsafe_hash=True)
class Slotted:
    x: int

class Plain:
    def __init__(self, x):
        self.x = x
    def __eq__(self, other):
        return type(other) is type(self) and other.x == self.x
    def __hash__(self):
        return hash(str(self.x))

class Outer:
    class Inner(Plain):
        pass

class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)

def local_class():
    class Local(Plain):
        pass
    return Local

KINDS = [Point, Renamed, Typed, Frozen, Slotted, Plain, Outer.Inner, Colour, local_class()]
sc = SparkContext()
"""


@pytest.mark.parametrize("master", ["local[2]", "inline"])
def test_script_classes_as_records_and_keys(tmp_path, master):
    source = """
for kind in KINDS:
    made = sc.range(12, numSlices=3).map(lambda n: (kind(n % 3), kind(0))).cache()
    given = sc.parallelize([(kind(n), n) for n in range(3)])
    joined = made.groupByKey(4).mapValues(list).join(given).collectAsMap()
    assert joined == {kind(n): ([kind(0)] * 4, n) for n in range(3)}, kind
    assert {type(key) for key in joined} == {kind}, kind
    assert given.keys().map(lambda key: type(key) is kind).collect() == [True] * 3, kind
print("done")
"""
    assert printed_by(tmp_path, DEFINITIONS + source, "--master", master) == ["done"]


def test_script_classes_in_state_outlive_their_workers(tmp_path):
    source = """
import psutil

def collect(key, value, state):
    state.update([*(state.getOption() or []), value])

clock = ManualClock()
ssc = StreamingContext(sc, 1, clock=clock)
ssc.checkpoint("checkpoint")
pairs = ssc.queueStream([range(len(KINDS))] * 3).map(lambda n: (KINDS[n](1), (n, KINDS[n](2))))
pairs = pairs.map(lambda pair: ((pair[1][0], pair[0]), pair[1][1]))
results = {}
for name, stream in enumerate([
    pairs.mapWithState(StateSpec.function(collect)).stateSnapshots(),
    pairs.updateStateByKey(lambda new, old: (old or []) + new),
    pairs.groupByKeyAndWindow(5, 1).mapValues(list),
]):
    stream.foreachRDD(lambda rdd, name=name: results.update({name: rdd.collectAsMap()}))
ssc.start()
clock.advance(2)
for worker in psutil.Process().children():
    worker.kill()
clock.advance(1)
expected = {(n, kind(1)): [kind(2)] * 3 for n, kind in enumerate(KINDS)}
print([result == expected for result in results.values()])
"""
    printed = printed_by(tmp_path, DEFINITIONS + source, "--master", "local[2]")
    assert printed == ["[True, True, True]"]


def test_functions_see_the_globals_of_their_first_job(tmp_path):
    source = """
        from pyspark import SparkContext
        import neighbour

        class Scaler:
            def scale(self, n):
                return n * factor

        sc = SparkContext("local[2]")
        factor = 1
        scaled = sc.range(3).map(lambda n: n * factor)
        factor = 10
        print(scaled.sum())
        factor = 100
        print(scaled.sum(), sc.range(3).map(lambda n: n * factor).sum())
        for factor in (2, 3):
            print(sc.range(3).map(Scaler().scale).sum())
        print(sc.range(3).map(neighbour.double).sum())
    """
    (tmp_path / "neighbour.py").write_text("import pyspark\ndef double(n): return 2 * n\n")
    assert printed_by(tmp_path, source) == ["30", "30 300", "6", "9", "6"]


def test_a_class_that_a_script_redefines_is_used_in_its_new_form(tmp_path):
    source = """
        import collections
        from pyspark import SparkContext

        sc = SparkContext("local[2]")
        Row = collections.namedtuple("Row", "a")
        print(sc.range(1).map(Row).collect())
        Row = collections.namedtuple("Row", "b c")
        print(sc.range(1).map(lambda n: Row(n, n)).repartition(2).collect())
    """
    assert printed_by(tmp_path, source) == ["[Row(a=0)]", "[Row(b=0, c=0)]"]


def test_an_error_shows_the_script_and_none_of_the_engine(tmp_path):
    source = """
        from pyspark import SparkContext

        class BadRecord(Exception):
            pass

        def parse(text):
            raise BadRecord(text)

        parsed = SparkContext("local[2]").parallelize(["x"]).map(parse)
        try:
            parsed.count()
        except BadRecord:
            parsed.collect()
    """
    result = run_script(tmp_path, source)
    assert result.returncode == 1
    assert "raise BadRecord(text)" in result.stderr
    assert "parsed.collect()" in result.stderr
    assert f"Raised by map at {tmp_path / 'job.py'}:10, on the record 'x'" in result.stderr
    assert "engine" not in result.stderr.rpartition("During handling")[2]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(
    "wait",
    [
        pytest.param("threading.Event().wait()", id="waiting"),
        pytest.param("sum(range(10**10))", id="holding the GIL"),
    ],
)
def test_workers_and_scratch_go_with_the_driver(tmp_path, scratch, ending, wait):
    source = f"""
        import os, signal, threading
        from pyspark import SparkContext

        def block(n):
            print("busy", flush=True)
            {wait}

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sc = SparkContext("local[2]")
        cached = sc.range(2).map(lambda n: os.urandom(100_000)).cache()
        cached.count()
        sc.range(1, numSlices=1).foreach(block)
    """
    arguments = command(tmp_path, source, "--conf", f"spark.local.dir={scratch.root}")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as driver:
        workers = []
        try:
            assert driver.stdout.readline() == "busy\n"
            workers = psutil.Process(driver.pid).children()
            assert (len(workers), len(scratch.files())) == (2, 2)
            driver.send_signal(ending)
            driver.wait(30)
            wait_until(lambda: all(map(has_ended, workers)), seconds=10)
            assert list(scratch.root.iterdir()) == []
        finally:
            driver.kill()
            for worker in workers:
                if not has_ended(worker):
                    worker.kill()
