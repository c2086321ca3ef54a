"""The size of batches under a backlog."""

from statistics import mean

import pytest
from restart.lives import life
from support.streams import Job
from support.workers import needs_proc, peak_bytes, workers

from dstreams.settings import Settings
from dstreams.streaming.backpressure import Backpressure

MB = 1 << 20


def pace(interval=1, partitions=2, **settings):
    pairs = ((f"spark.streaming.{key.replace('_', '.')}", v) for key, v in settings.items())
    return Backpressure(Settings(dict(pairs)), round(1000 * interval), partitions)


def work_off(pace, bytes_per_second, overhead=0.0, batches=30):
    """The seconds that each batch takes, with a backlog that never ends."""
    durations = []
    for _ in range(batches):
        durations.append(overhead + pace.limit.bytes / bytes_per_second)
        pace.observe(pace.limit.bytes, durations[-1])
    return durations


@pytest.mark.parametrize("speed", [0.2 * MB, 5 * MB, 40 * MB])
@pytest.mark.parametrize(("interval", "target"), [(0.1, 1), (1, 1), (5, 5)])
def test_batches_settle_at_the_interval_but_at_least_a_second(speed, interval, target):
    assert work_off(pace(interval), speed, 0.05)[6:] == pytest.approx([target] * 24, rel=0.1)


def test_the_size_follows_a_job_that_slows_down_and_recovers():
    adapting = pace()
    for speed in (50 * MB, MB, 50 * MB, 5 * MB):
        assert work_off(adapting, speed)[-10:] == pytest.approx([1] * 10, rel=0.1), speed


@pytest.mark.parametrize("overhead", [0.9, 2, 30])
def test_a_slow_output_does_not_starve_the_job(overhead):
    durations = work_off(pace(), 5 * MB, overhead)[-10:]
    # The size wavers, because the estimate of the overhead is tested again and again.
    assert 2 * overhead < mean(durations) < 4 * overhead


def test_a_slow_output_does_not_starve_a_job_that_has_settled():
    adapting = pace()
    work_off(adapting, 5 * MB)
    assert mean(work_off(adapting, 5 * MB, overhead=2)[-10:]) > 4


def test_one_stall_is_soon_forgotten():
    adapting = pace()
    work_off(adapting, 10 * MB)
    adapting.observe(adapting.limit.bytes, 600)
    durations = work_off(adapting, 10 * MB)
    assert durations[-20:] == pytest.approx([1] * 20, rel=0.1)


def test_a_trickle_says_nothing_about_speed():
    adapting = pace()
    first = adapting.limit
    for size in (0, 10, 1000, 10):
        adapting.observe(size, 0.01)
    assert adapting.limit == first


def test_limits_have_a_floor_and_a_ceiling():
    fast, slow = pace(), pace()
    work_off(fast, 1e12)
    work_off(slow, 1)
    assert (slow.limit.bytes, fast.limit.bytes) == (64 << 10, 512 * MB)


def test_turned_off_it_keeps_only_the_ceiling_and_the_rate():
    fixed = pace(backpressure_enabled="False", receiver_maxRate="10")
    work_off(fixed, MB)
    assert fixed.limit == (512 * MB, 10)


@pytest.mark.parametrize("text", ["fast", "inf"])
def test_a_rate_must_be_a_number(text):
    with pytest.raises(ValueError, match="maxRate"):
        pace(receiver_maxRate=text)


@needs_proc
def test_five_million_waiting_records_drain_in_bounded_batches(sc, tmp_path):
    with (tmp_path / "backlog").open("wb") as file:
        for _ in range(50):
            file.write(b"a record of 24 letters.\n" * 100_000)
    counts = []
    with Job(sc) as job:
        lines = job.ssc.textFileStream(tmp_path)
        lines.map(len).foreachRDD(lambda rdd: counts.append(rdd.count()))
        job.ssc.drain()
    assert sum(counts) == 5_000_000
    assert counts[0] * 24 <= 8 * MB
    assert len(counts) > 2
    assert max(map(peak_bytes, workers())) < 100 * MB


def test_max_rate_applies_to_files(tmp_path):
    (tmp_path / "lines").write_text("line\n" * 25)
    with life(None, settings={"spark.streaming.receiver.maxRate": "10"}) as job:
        seen = job.watch(job.ssc.textFileStream(tmp_path, newFilesOnly=False))
        job.run(3)
    assert list(map(len, seen.values())) == [10, 10, 5]
