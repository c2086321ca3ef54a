import threading
from datetime import datetime

import pytest

from dstreams.testing import QueryJob

pd = pytest.importorskip("pandas")


def test_state_lasts_until_the_watermark_passes_its_timeout():
    def visit(key, frames, state):
        if state.hasTimedOut:
            yield pd.DataFrame({"user": key, "pages": state.get[0]})
            state.remove()
            return
        rows = pd.concat(frames)
        state.update((len(rows) + (state.get[0] if state.exists else 0), rows["time"].max()))
        state.setTimeoutTimestamp(int(state.get[1].timestamp() * 1000) + 10_000)

    def visits(clicks):
        users = clicks.withWatermark("time", "0 seconds").groupBy("user")
        types = "user string, pages long", "pages long, last timestamp"
        return users.applyInPandasWithState(visit, *types, "append", "EventTimeTimeout")

    at = datetime.fromtimestamp
    with QueryJob(visits, "user string, time timestamp") as job:
        job.feed([("ann", at(100)), (None, at(101))]).step()
        job.feed([("ann", at(105)), ("bo", at(111))]).step()
        assert job.output() == []
        job.feed([("bo", at(116)), ("late", at(50))]).step()
        assert sorted(job.output(), key=repr) == [("ann", 2), (None, 1)]


def test_a_timeout_by_the_clock_needs_no_input(spark, inbox):
    def wait(key, frames, state):
        if not state.hasTimedOut:
            state.setTimeoutDuration(50)
        yield pd.DataFrame({"is_over": [state.hasTimedOut]})

    def note(df, id):
        seen.append((id, *df.first()))
        if id:
            done.set()

    seen, done = [], threading.Event()
    (inbox / "a").write_text("x\n")
    lines = spark.readStream.text(str(inbox)).groupBy("value")
    calls = lines.applyInPandasWithState(
        wait, "is_over boolean", "n int", "Update", "ProcessingTimeTimeout"
    )
    query = calls.writeStream.outputMode("update").foreachBatch(note).start()
    assert done.wait(30)
    query.processAllAvailable()
    assert seen == [(0, False), (1, True)]
