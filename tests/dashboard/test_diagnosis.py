"""The verdict on a job, from figures that are made up, and the text that is shown."""

from itertools import accumulate

import pytest

from dstreams.monitoring.diagnosis import diagnose
from dstreams.monitoring.history import History
from dstreams.monitoring.records import BatchFigures, BatchRecord, Rdd, StageRun
from dstreams.monitoring.words import shown
from dstreams.sites import Site

PARSE, COUNT, SAVE = (Site(name, "/jobs/job.py", 7) for name in ("map", "count", "foreachRDD"))


def history_of(seconds, delays=(0, 0, 0), backlogs=(0, 0, 0), on_driver=0.1, is_full=False):
    history = History("job", "local", 1, is_draining=False)
    history.phase = "running"
    for number, (taken, delay, backlog) in enumerate(zip(seconds, delays, backlogs, strict=False)):
        figures = BatchFigures(number, 0, taken, delay, 1, 1000, None, backlog, None, is_full)
        stages = [
            StageRun(0, site, [Rdd(0, site, 2, [], [], False, "")], 0, end=work)
            for site, work in ((COUNT, 1), (PARSE, 9))
        ]
        history.add(BatchRecord(figures, stages, 0, {SAVE: on_driver * taken}))
    return history


@pytest.mark.parametrize(
    ("history", "status", "words"),
    [
        (history_of([]), "starting", "No batch"),
        (history_of([0.2] * 3), "healthy", "A batch takes 200 ms, and one is due every 1 s."),
        (history_of([5, 0.1]), "healthy", ""),
        (history_of([0.1, 3, 0.1]), "healthy", ""),
        (history_of([0.2] * 3, backlogs=(30, 40, 50)), "healthy", ""),
        (history_of([2] * 3, delays=(0, 1, 2)), "behind", "The last one began 2 s late."),
        (history_of([9, 0.1, 0.1], delays=(0, 8, 7)), "catching up", "7 s late"),
        (history_of([0.9] * 3, backlogs=(2000, 3000, 4000)), "behind", "4 kB of input is waiting"),
        (history_of([1.1] * 3, backlogs=(9000, 8000, 7000)), "catching up", "takes 7 s more"),
        (history_of([0.9] * 3, is_full=True), "behind", "Input comes faster"),
    ],
)
def test_the_trend_decides(history, status, words):
    diagnosis = diagnose(history)
    assert diagnosis.status == status
    assert words in diagnosis.reason


def test_a_slow_batch_at_every_slide_is_behind_until_the_delay_shrinks():
    def statuses(seconds):
        delays = list(accumulate(seconds, lambda late, taken: max(0, late + taken - 1), initial=0))
        histories = (history_of(seconds[:n], delays, [0] * n) for n in range(6, len(seconds) + 1))
        return [diagnose(history).status for history in histories]

    slides = [8, 0.1, 0.1, 0.1, 0.1] * 3
    assert statuses(slides) == ["behind"] * 10
    assert statuses([*slides, 0.1])[-1] == "catching up"
    assert statuses([*slides, *[2, 0.1, 0.1, 0.1, 0.1] * 2])[-1] == "catching up"


def test_the_cause_is_a_stage_the_driver_or_a_limit():
    assert diagnose(history_of([2] * 3)).cause == (
        "The slowest stage, with 81% of the time, is map at job.py:7."
    )
    assert diagnose(history_of([2] * 3, on_driver=0.8)).cause == (
        "The slowest part, with 80% of the time, is foreachRDD at job.py:7, on the driver."
    )
    assert "maxRate" in diagnose(history_of([0.1] * 3, backlogs=[5000] * 3)).cause


def test_a_batch_that_does_not_end_is_behind():
    history = history_of([0.1] * 3)
    history.busy_since, history.activity = history.started_at - 60, SAVE
    assert diagnose(history).status == "behind"
    assert diagnose(history).cause.endswith("busy with foreachRDD at job.py:7.")
    history.running_stages = lambda: [str(COUNT)]
    assert diagnose(history).cause.endswith("the stage that ends with count at job.py:7.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at postgresql://me:p@ss/1@db/x now", "at postgresql://***@db/x now"),
        ("'redis://:s3cret@cache'", "'redis://***@cache'"),
        ("http://db/x?sslpassword=a%20b&n=1", "http://db/x?***"),
        ("host=db password=hunter2 user=me", "host=db password=*** user=me"),
        ("{'sasl.password': 'two words', 'n': 1}", "{'sasl.password': ***, 'n': 1}"),
        ('{"api_key":"k"}', '{"api_key":***}'),
        ("Unexpected token: } at http://db:80/x", "Unexpected token: } at http://db:80/x"),
        ("x" * 490 + "s://me:long-password@db", "x" * 490 + "s://***@db"),
        ("SECRET_KEY='k' private_key=k pwd=k", "SECRET_KEY=*** private_key=*** pwd=***"),
        ("{b'password': b'two words'}", "{b'password': ***}"),
        ('{"password" : "k"}', '{"password" : ***}'),
        ("Authorization: Bearer k.k n=1", "Authorization: Bearer *** n=1"),
    ],
    ids=range(12),
)
def test_passwords_are_not_shown(text, expected):
    assert shown(text) == expected
