"""What an error in a task tells the user."""

import sqlite3
import sys
import threading
import traceback
from operator import add

import pytest

from dstreams.errors import ClosureError, JobError


def report(caught):
    return "".join(traceback.format_exception(caught.value))


def test_an_error_names_operator_site_and_record(sc):
    line = sys._getframe().f_lineno + 1
    numbers = sc.parallelize(["1", "x", "2"]).map(str.strip).map(lambda text: int(text) + 1)
    with pytest.raises(ValueError, match="invalid literal") as caught:
        numbers.filter(bool).keyBy(str).reduceByKey(add).collect()
    assert caught.value.__notes__ == [f"Raised by map at {__file__}:{line}, on the record 'x'"]
    assert "int(text) + 1" in report(caught)
    assert sc.range(4).sum() == 6


def fail(*arguments):
    raise KeyError("planned")


def stop(*arguments):
    raise StopIteration


# Each calls the function that it is given on pairs.
OPERATIONS = {
    "map": lambda rdd, f: rdd.map(f).collect(),
    "filter": lambda rdd, f: rdd.filter(f).count(),
    "flatMap": lambda rdd, f: rdd.flatMap(f).take(1),
    "mapValues": lambda rdd, f: rdd.mapValues(f).cache().groupByKey().collect(),
    "flatMapValues": lambda rdd, f: rdd.flatMapValues(f).repartition(2).collect(),
    "mapPartitions": lambda rdd, f: rdd.mapPartitions(f).collect(),
    "reduceByKey": lambda rdd, f: rdd.reduceByKey(f).collect(),
    "combineByKey": lambda rdd, f: rdd.combineByKey(f, add, add).collect(),
    "groupBy": lambda rdd, f: rdd.groupBy(f).collect(),
    "partitionBy": lambda rdd, f: rdd.partitionBy(2, f).collect(),
    "sortBy": lambda rdd, f: rdd.sortBy(f).collect(),
    "sortByKey": lambda rdd, f: rdd.sortByKey(True, 1, f).collect(),
    "foreach": lambda rdd, f: rdd.foreach(f),
    "foreachPartition": lambda rdd, f: rdd.foreachPartition(f),
    "reduce": lambda rdd, f: rdd.reduce(f),
    "fold": lambda rdd, f: rdd.fold(0, f),
    "top": lambda rdd, f: rdd.top(2, f),
    "max": lambda rdd, f: rdd.max(f),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_error_names_the_operator_that_the_user_called(inline, name):
    with pytest.raises(KeyError, match="planned") as caught:
        OPERATIONS[name](inline.parallelize([("k", n) for n in range(9)], 2), fail)
    (note,) = caught.value.__notes__
    assert note.startswith(f"Raised by {name} at {__file__}:")


@pytest.mark.parametrize("name", OPERATIONS)
def test_stop_iteration_is_an_error_and_not_a_shorter_partition(inline, name):
    with pytest.raises(RuntimeError, match="StopIteration"):
        OPERATIONS[name](inline.parallelize([("k", n) for n in range(9)], 2), stop)


def test_exit_in_a_task_does_not_end_the_driver(sc):
    with pytest.raises(RuntimeError, match="SystemExit"):
        sc.range(2).foreach(sys.exit)


def test_a_record_that_is_no_pair_is_shown(inline):
    with pytest.raises(TypeError, match=r"groupByKey needs \(key, value\) pairs") as caught:
        inline.parallelize([("a", 1), (1, 2, 3)]).groupByKey().collect()
    assert "(1, 2, 3)" in report(caught)


def test_a_huge_record_is_cut_short(inline):
    with pytest.raises(KeyError) as caught:
        inline.parallelize(["x" * 100_000]).map(fail).collect()
    assert len(caught.value.__notes__[0]) < 600


def test_an_error_with_its_own_constructor_keeps_its_class(sc):
    class Refusal(Exception):
        def __init__(self, code, reason):
            super().__init__(f"{code}: {reason}")

    def refuse(record):
        raise Refusal(403, "no")

    with pytest.raises(Refusal, match="403: no"):
        sc.range(1).foreach(refuse)


@pytest.mark.parametrize(
    ("fail", "kind", "message"),
    [
        (lambda _: b"\xff".decode(), UnicodeDecodeError, "can't decode byte 0xff"),
        (lambda _: compile("(", "text", "eval"), SyntaxError, "was never closed"),
    ],
)
def test_a_built_in_error_with_fields_of_its_own_keeps_its_text(sc, fail, kind, message):
    with pytest.raises(kind, match=message):
        sc.range(1).foreach(fail)


def test_an_error_that_cannot_be_pickled_arrives_as_text(sc):
    def refuse(record):
        raise ValueError("held", threading.Lock())

    with pytest.raises(JobError, match=r"(?s)cannot be pickled.*ValueError: \('held'"):
        sc.range(1).foreach(refuse)


def test_a_record_that_cannot_be_pickled_is_an_error(sc):
    with pytest.raises(TypeError, match="cannot pickle"):
        sc.range(2).map(lambda n: threading.Lock()).collect()
    assert sc.range(2).count() == 2


def test_a_captured_lock_is_named_with_the_fix(inline):
    guard = threading.Lock()
    with pytest.raises(ClosureError, match=r"foreach at .*`guard`.*foreachPartition"):
        inline.range(2).foreach(lambda n: guard.locked())


def test_a_connection_inside_an_object_is_named(inline):
    class Writer:
        def __init__(self):
            self.connection = sqlite3.connect(":memory:")

        def write(self, record):
            self.connection.execute("select 1")

    writer = Writer()
    with pytest.raises(ClosureError, match=r"`self\.connection`"):
        inline.range(2).foreach(writer.write)
    writer.connection.close()


def test_a_captured_rdd_or_context_is_explained(inline):
    other = inline.range(2)
    with pytest.raises(ClosureError, match=r"`other`.*A task cannot use an RDD"):
        other.map(lambda n: other.count()).collect()
    with pytest.raises(ClosureError, match=r"`inline`.*cannot use the SparkContext"):
        other.map(lambda n: inline.range(n)).collect()
