"""Restarts after the job's folder, sources or sinks have changed."""

import shutil

import pytest
from restart.lives import life, published
from support.scripts import run_script
from support.streams import running_sum

from dstreams import Source, sinks
from dstreams.errors import CheckpointError


def count_words(folder):
    with life(folder / "checkpoint") as job:
        lines = job.ssc.textFileStream(folder / "in")
        seen = job.watch(lines.map(lambda word: (word, 1)).updateStateByKey(running_sum))
        job.ssc.drain()
    return seen[max(seen)]


def test_a_copied_job_does_not_read_its_input_again(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    (first / "in").mkdir(parents=True)
    (first / "in" / "old").write_text("a\nb\n")
    assert count_words(first) == [("a", 1), ("b", 1)]
    shutil.copytree(first, second)
    (second / "in" / "old").write_text("a\nb\nb\n")
    (second / "in" / "new").write_text("c\n")
    assert count_words(second) == [("a", 1), ("b", 2), ("c", 1)]


def test_a_launch_that_fails_to_open_does_not_hide_the_run_before_it(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "one").write_text("a\n")
    count_words(tmp_path)
    source = """
        from dstreams import SparkContext, StreamingContext

        ssc = StreamingContext(SparkContext("inline"), 1)
        ssc.checkpoint("checkpoint")
        ssc.textFileStream("misspelt").pprint()
        ssc.drain()
    """
    assert "FileNotFoundError" in run_script(tmp_path, source).stderr
    (tmp_path / "in" / "one").unlink()
    (tmp_path / "in" / "two").write_text("b\n")
    assert count_words(tmp_path) == [("a", 1), ("b", 1)]


class Topic(Source):
    def __init__(self, description):
        self.description = description

    def start(self, surroundings, position):
        self.surroundings, self.next = surroundings, position or 0

    def plan(self, limit):
        self.next += 1
        return self.next

    def read(self, plan):
        return self.surroundings.context.parallelize([plan])

    def position(self):
        return self.next


def first_batch(folder, topic, name=None):
    with life(folder) as job:
        seen = job.watch(job.ssc.stream(Topic(topic), name=name))
        job.run(1)
    return seen[min(seen)]


def test_a_source_of_something_else_gets_the_old_position_only_by_name(tmp_path):
    assert first_batch(tmp_path, "orders") == [1]
    with pytest.raises(CheckpointError, match=r"name='source\.Topic-1'"):
        first_batch(tmp_path, "refunds")
    assert first_batch(tmp_path, "refunds", "source.Topic-1") == [2]


def test_a_source_keeps_its_position_when_it_is_first_named(tmp_path):
    first_batch(tmp_path, "orders")
    assert first_batch(tmp_path, "orders", "orders") == [2]
    assert first_batch(tmp_path, "orders-moved", "orders") == [3]


class Picky(sinks.Sink):
    def write(self, delivery, records):
        if "poison" in records:
            raise ValueError("cannot take it")


def test_output_that_a_sink_can_never_take_goes_to_dead_letters_on_request(tmp_path):
    def launch(**settings):
        settings = {f"dstreams.checkpoint.{key}": value for key, value in settings.items()}
        with life(tmp_path / "checkpoint", settings=settings) as job:
            job.ssc.deadLetters(sinks.Files(tmp_path / "dead", "json"))
            job.queue([["poison", "fine"], ["later"]]).saveTo(Picky(), name="picky")
            job.ssc.drain()

    for _ in range(2):
        with pytest.raises(ValueError, match=r"dstreams\.checkpoint\.deadLetter=picky"):
            launch()
    launch(deadLetter="picky")
    launch()
    (letters,) = published(tmp_path / "dead")
    assert [letter["record"] for letter in letters] == ["poison", "fine"]
