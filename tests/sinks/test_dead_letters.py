"""Bad records: they stop the job, or on request go to a sink of their own, once."""

from operator import add

import pytest
from restart.lives import Crash, crash_at, life, published
from support.scripts import run_script
from support.streams import Job, add_to_state

from dstreams import StateSpec, sinks
from dstreams.errors import InputError, OutageError

PARSING = """
    from dstreams import SparkContext, StreamingContext, sinks

    def parse(line):
        return {parser}

    ssc = StreamingContext(SparkContext("local[2]"), 1)
    ssc.checkpoint("checkpoint", resume=True)
    ssc.textFileStream("in").map(parse).saveTo(sinks.Files("out"))
    {extra}
    ssc.drain()
"""


@pytest.mark.parametrize(
    ("parser", "extra", "numbers", "dead"),
    [
        ("int(line, 36)", "", [1, 33, 2], []),
        ("int(line)", 'ssc.deadLetters(sinks.Files("dead", "json"))', [1, 2], ["x"]),
    ],
)
def test_a_bad_line_stops_the_job_until_it_is_dealt_with(tmp_path, parser, extra, numbers, dead):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "numbers").write_text("1\nx\n2\n")
    failed = run_script(tmp_path, PARSING.format(parser="int(line)", extra=""))
    assert failed.returncode == 1
    for clue in ('job.py", line 5', "return int(line)", "'x'", "line 2 of", "in/numbers"):
        assert clue in failed.stderr
    assert published(tmp_path / "out") == []
    for _ in range(2):
        assert run_script(tmp_path, PARSING.format(parser=parser, extra=extra)).returncode == 0
    assert published(tmp_path / "out") == [numbers]
    assert [letter["record"] for letter in letters(tmp_path / "dead")] == dead


def letters(folder):
    return [letter for batch in published(folder) for letter in batch]


@pytest.fixture
def run(inline, tmp_path):
    """Returns the last batch of the stream that `build` makes, and every dead record."""

    def run(batches, build, partitions=2, **options):
        with Job(inline) as job:
            job.ssc.deadLetters(sinks.Files(tmp_path, "json"), **options)
            seen = job.watch(build(job.queue(batches, partitions)))
            job.run(len(batches))
        return seen[len(batches)], [letter["record"] for letter in letters(tmp_path)]

    return run


def test_a_letter_has_the_error_the_operator_the_origin_and_the_batch(sc, tmp_path):
    lines = ["1 2 3 4"] * 50_000
    lines[7], lines[49_000] = "1 x 3", "y"
    (tmp_path / "in").write_text("\n".join(lines))
    with Job(sc) as job:
        job.ssc.deadLetters(sinks.Files(tmp_path / "dead", "json"))
        seen = job.watch(job.ssc.textFileStream(tmp_path / "in").flatMap(str.split).map(int), len)
        job.ssc.drain()
    first, second = letters(tmp_path / "dead")
    assert list(seen.values()) == [4 * 49_998 + 2]
    assert first["error"] == "ValueError: invalid literal for int() with base 10: 'x'"
    assert first["operator"].startswith("map at ")
    assert "test_dead_letters.py" in first["operator"]
    assert first["batch"]
    assert (first["record"], first["origin"]) == ("x", f"line 8 of {tmp_path / 'in'}")
    assert (second["record"], second["origin"]) == ("y", f"line 49001 of {tmp_path / 'in'}")


def each_digit(text):
    for character in text:
        yield int(character)


def long_chain(stream):
    for _ in range(9):
        stream = stream.flatMap(lambda record: [record])
    return stream.map(int)


def strict_total(key, value, state):
    return add_to_state(key, int(value), state)


CASES = {
    "map": (["1", "x", "2"], lambda s: s.map(int), [1, 2], ["x"]),
    "filter": (["1", "x", "0"], lambda s: s.filter(int), ["1"], ["x"]),
    "flatMap": (["12", "x", "3"], lambda s: s.flatMap(lambda t: [*map(int, t)]), [1, 2, 3], ["x"]),
    "generator": (["1x2", "3"], lambda s: s.flatMap(each_digit), [1, 3], ["1x2"]),
    "after flatMap": (["1x2y"], lambda s: s.flatMap(list).map(int), [1, 2], ["x", "y"]),
    "long chain": (["1", "x"], long_chain, [1], ["x"]),
    "mapValues": ([(1, "2"), (3, "x")], lambda s: s.mapValues(int), [(1, 2)], ["(3, 'x')"]),
    "transform": (["1", "x"], lambda s: s.transform(lambda rdd: rdd.map(int)), [1], ["x"]),
    "after a shuffle": (["1", "x"], lambda s: s.repartition(3).map(int), [1], ["x"]),
    "before a sort": (
        ["1", "x"],
        lambda s: s.transform(lambda r: r.map(int).sortBy(abs)),
        [1],
        ["x"],
    ),
    "cached": (["1", "x"], lambda s: s.map(int).cache(), [1], ["x"]),
    "StopIteration": ([[], [1]], lambda s: s.map(lambda r: next(iter(r))), [1], ["[]"]),
    "equal records": (["x", "x"], lambda s: s.map(int), [], ["x", "x"]),
    "not a pair": ([("a", 1), 7], lambda s: s.reduceByKey(add), [("a", 1)], ["7"]),
    "mapWithState": (
        [("a", "1"), ("a", "x"), ("a", "2")],
        lambda s: s.mapWithState(StateSpec.function(strict_total)),
        [("a", 1), ("a", 3)],
        ["('a', 'x')"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_rest_of_the_batch_goes_on(run, case):
    batch, build, good, bad = CASES[case]
    assert run([batch], build) == (good, bad)


@pytest.mark.parametrize("values", [[None, 1, 2], [1, None, 2]])
def test_a_failing_reduction_stops_the_job_since_either_operand_may_be_the_bad_one(run, values):
    with pytest.raises(TypeError, match="reduceByKey"):
        run([[("a", value) for value in values]], lambda s: s.reduceByKey(add), 1)


@pytest.mark.parametrize("batches", [[["1", "x"], ["2"]], [["1"], ["x", "2"]], [["1"], ["2", "x"]]])
def test_a_dead_records_change_in_place_is_undone_wherever_batches_are_cut(run, batches):
    def collect(key, text, state):
        texts = state.getOption() or []
        texts.append(text)
        state.update(texts if text.isdecimal() else ["undone"])
        int(text)

    def build(stream):
        return stream.map(lambda t: ("a", t)).mapWithState(StateSpec.function(collect))

    result = run(batches, lambda stream: build(stream).stateSnapshots())
    assert result == ([("a", ["1", "2"])], ["('a', 'x')"])


def test_a_failing_timeout_call_is_a_letter_and_the_key_still_goes(run):
    spec = StateSpec.function(strict_total).timeout(1)
    result = run([[("a", "1")], [], [], []], lambda s: s.mapWithState(spec).stateSnapshots())
    assert result == ([], ["('a', None)"])


@pytest.mark.parametrize(
    "build",
    [
        lambda s: s.mapPartitions(lambda texts: [int(text) for text in texts]),
        lambda s: s.map(lambda text: (1, text)).updateStateByKey(lambda new, _: int(new[0])),
        lambda s: s.transform(lambda rdd: int("x")),
    ],
)
def test_a_failure_that_is_not_one_records_still_stops_the_job(run, tmp_path, build):
    with pytest.raises(ValueError, match="'x'"):
        run([["x"]], build)
    assert letters(tmp_path) == []


def test_several_outputs_windows_and_a_dying_worker_give_each_letter_once(sc, tmp_path, tally):
    def parse(text):
        if text == "2":
            tally.die_once()
        return int(text)

    with Job(sc) as job:
        job.ssc.deadLetters(sinks.Files(tmp_path / "dead", "json"))
        numbers = job.queue([["x", "1", "2", "y"], ["z"]]).map(parse)
        numbers.foreachRDD(lambda rdd: rdd.take(1))
        numbers.saveTo(sinks.Files(tmp_path / "out"))
        seen = job.watch(numbers.union(numbers).window(3))
        numbers.foreachRDD(lambda rdd: (rdd.count(), rdd.take(1)))
        job.run(3)
    assert [[one["record"] for one in batch] for batch in published(tmp_path / "dead")] == [
        ["x", "y"],
        ["z"],
    ]
    assert (seen[3], published(tmp_path / "out")) == ([1, 1, 2, 2], [[1, 2]])


def test_reading_a_remembered_batch_again_does_not_repeat_its_letters(inline, tmp_path):
    with Job(inline) as job:
        job.ssc.remember(5)
        job.ssc.deadLetters(sinks.Files(tmp_path, "json"))
        numbers = job.queue([["1", "x"]]).map(int)
        numbers.foreachRDD(lambda _: inline.union(numbers.slice(0, 5)).collect())
        job.run(3)
    assert [letter["record"] for letter in letters(tmp_path)] == ["x"]


def test_letters_of_a_batch_that_is_replayed_come_once(tmp_path):
    def run(start, crash):
        with life(tmp_path / "checkpoint", start) as job:
            job.ssc.deadLetters(sinks.Files(tmp_path / "dead", "json"))
            numbers = job.queue([["x"], ["y"], ["z"]]).map(int)
            job.watch(numbers)
            crash_at(numbers, crash)
            job.run(2)

    with pytest.raises(Crash):
        run(0, crash=2)
    assert [letter["record"] for letter in letters(tmp_path / "dead")] == ["x"]
    run(2, crash=None)
    assert [letter["record"] for letter in letters(tmp_path / "dead")] == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("bad", "good", "share"), [(100, 0, 0.1), (200, 1800, 0.1), (500, 500, 0.5), (500, 0, 1)]
)
def test_failures_within_the_share_go_on(run, bad, good, share):
    numbers, dead = run([["x"] * bad + ["1"] * good], lambda s: s.map(int), maxShare=share)
    assert (len(dead), len(numbers)) == (bad, good)


@pytest.mark.parametrize(
    ("bad", "good", "share"), [(101, 0, 0.1), (201, 1799, 0.1), (101, 9999, 0)]
)
def test_failures_over_the_share_stop_the_job(run, tmp_path, bad, good, share):
    with pytest.raises(InputError, match=f"failed on {bad} records of {bad + good:,}.*'x'"):
        run([["x"] * bad + ["1"] * good], lambda s: s.map(int), maxShare=share)
    assert letters(tmp_path) == []


def test_small_batches_that_keep_failing_stop_the_job(run):
    with pytest.raises(InputError, match="failed on 120 records of 150"):
        run([["x"] * 40 + ["1"] * 10] * 5, lambda s: s.map(str.strip).map(int))


@pytest.mark.parametrize("kind", ["map", "mapWithState"])
def test_good_batches_make_up_for_bad_ones(run, kind):
    def build(stream):
        if kind == "map":
            return stream.map(int)
        return stream.map(lambda text: (1, text)).mapWithState(StateSpec.function(strict_total))

    assert len(run([["x"] * 60, ["1"] * 600] * 3, build)[1]) == 180


def test_the_first_letters_of_an_operator_are_logged(run, caplog):
    run([["w", "x"], ["y", "z"]], lambda s: s.map(int))
    logged = [text for text in caplog.messages if text.startswith("A dead letter of map at")]
    assert [text.split("'")[1] for text in logged] == ["w", "x", "y"]


@pytest.mark.parametrize("where", ["map", "mapWithState", "transform", "foreachRDD"])
def test_an_outage_is_waited_out(run, tmp_path_factory, where):
    mark = tmp_path_factory.mktemp("outage") / "over"

    def look_up(place, result):
        if place == where and not mark.exists():
            mark.touch()
            raise OutageError("The database is restarting.")
        return result

    def step(key, value, state):
        return look_up("mapWithState", strict_total(key, value, state))

    def build(stream):
        pairs = stream.map(lambda text: look_up("map", ("a", text)))
        totals = pairs.mapWithState(StateSpec.function(step))
        totals.foreachRDD(lambda rdd: look_up("foreachRDD", None))
        return totals.transform(lambda rdd: look_up("transform", rdd))

    assert run([["1", "x", "2"]], build) == ([("a", 1), ("a", 3)], ["('a', 'x')"])
    assert mark.exists()


def test_the_share_after_a_flat_map_is_of_the_records_that_it_makes(run):
    numbers, dead = run([["x" + " 1" * 99] * 200], lambda s: s.flatMap(str.split).map(int))
    assert (len(dead), len(numbers)) == (200, 19_800)


def test_the_share_after_a_filter_is_of_the_records_that_pass(run):
    with pytest.raises(InputError, match="failed on 500 records"):
        run([["x"] * 500 + [""] * 9500], lambda s: s.filter(bool).map(int))


def test_mistakes_in_setting_it_up(inline, tmp_path):
    with Job(inline) as job:
        with pytest.raises(ValueError, match="from 0 to 1"):
            job.ssc.deadLetters(sinks.Files(tmp_path), maxShare=10)
        job.ssc.deadLetters(sinks.Files(tmp_path))
        with pytest.raises(ValueError, match="already"):
            job.ssc.deadLetters(sinks.Files(tmp_path))
        with pytest.raises(ValueError, match="No stream has an output"):
            job.run(1)
