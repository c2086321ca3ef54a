"""`dstreams state` and `StoredState` on the S3 checkpoint of a running job."""

import gc

from support.streams import Job, running_sum
from typer.testing import CliRunner

from dstreams import StoredState
from dstreams.cli import app

KEYS = [f"{n:0400}" for n in range(100)]


def launch(job, url):
    job.ssc.checkpoint(url)
    pairs = job.generate(lambda _: [(key, 1) for key in KEYS])
    job.watch(pairs.updateStateByKey(running_sum, name="counts"))
    job.run(1)


def test_a_reader_only_reads_and_outlasts_compaction(inline, s3):
    def overtake(request):
        if request.method == "GET" and "/data/" in request.path:
            s3.intercept = lambda request: None
            job.run(3)
            # The S3 client's exceptions leave cycles, which keep the driver's old files alive.
            gc.collect()
            job.run(2)

    with Job(inline) as job, StoredState(s3.url) as state:
        launch(job, s3.url)
        assert state.get(KEYS[0]) == 1
        job.run(1)
        assert state.get(KEYS[0]) == 2
        s3.intercept = overtake
        assert state.asDict() == dict.fromkeys(KEYS, 7)
    s3.requests.clear()
    assert CliRunner().invoke(app, ["state", "get", s3.url, "counts", KEYS[0]]).output == "7\n"
    assert {method for method, _ in s3.requests} == {"GET", "LIST"}


def test_prune(inline, s3):
    with Job(inline) as job:
        launch(job, s3.url)
    old = next(iter(s3.sizes("/manifest"))).rpartition("/")[0]
    mine = {f"{old}/notes.1.2": 4, f"{old}/data/mine.1.0-4": 4}
    for key in mine:
        s3.put(key, b"mine")
    with Job(inline) as job:
        launch(job, s3.url)
        assert "Removed 1" in CliRunner().invoke(app, ["state", "prune", s3.url, "-y"]).output
        assert s3.sizes(old) == mine
        job.run(1)
    with StoredState(s3.url) as state:
        assert state.get(KEYS[0]) == 2
