import pytest
from support.streams import Job

from dstreams import StreamingListener


class Recorder(StreamingListener):
    def __init__(self):
        self.heard = []

    def __getattribute__(self, name):
        if name.startswith("on"):
            return lambda event: self.heard.append((name, event))
        return super().__getattribute__(name)

    def events(self, name):
        return [event for method, event in self.heard if method == name]


@pytest.fixture
def job(inline):
    with Job(inline) as job:
        job.recorder = Recorder()
        job.ssc.addStreamingListener(job.recorder)
        yield job


def test_events_come_in_sparks_order(job):
    numbers = job.queue([[1]])
    job.watch(numbers)
    job.watch(numbers.window(2, 2))
    job.run(2)
    start, end = ["onBatchSubmitted", "onBatchStarted"], ["onBatchCompleted"]
    output = ["onOutputOperationStarted", "onOutputOperationCompleted"]
    expected = ["onStreamingStarted", *start, *output, *end, *start, *output, *output, *end]
    assert [name for name, _ in job.recorder.heard] == expected


def test_what_is_known_of_a_batch_at_each_event(job):
    job.watch(job.queue([[1]]))
    job.run(1)
    submitted, started, completed = (
        job.recorder.events(f"onBatch{stage}")[0].batchInfo()
        for stage in ("Submitted", "Started", "Completed")
    )
    assert {info.batchTime().milliseconds() for info in (submitted, started, completed)} == {1000}
    assert (submitted.schedulingDelay(), started.schedulingDelay()) == (-1, 0)
    assert (started.processingDelay(), started.outputOperationInfos()) == (-1, {})
    assert completed.totalDelay() >= completed.processingDelay() >= 0
    ((number, output),) = completed.outputOperationInfos().items()
    assert (number, output.id(), output.failureReason()) == (0, 0, None)
    assert output.name().startswith("foreachRDD")
    assert list(completed.streamIdToInputInfo()) == [0]
    assert not hasattr(completed, "unknown")


def test_a_failed_output_is_reported_and_its_batch_never_completes(job):
    job.queue([[1]]).foreachRDD(lambda rdd: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        job.run(1)
    (event,) = job.recorder.events("onOutputOperationCompleted")
    assert "ZeroDivisionError" in event.outputOperationInfo().failureReason()
    assert job.recorder.events("onBatchCompleted") == []


def test_a_failing_listener_is_logged_and_harms_nothing(job, caplog):
    class Broken(StreamingListener):
        def onBatchStarted(self, event):
            raise KeyError("broken")

    later = Recorder()
    job.ssc.addStreamingListener(Broken())
    job.ssc.addStreamingListener(later)
    seen = job.watch(job.queue([[1]]))
    job.run(1)
    assert (seen, len(later.events("onBatchStarted"))) == ({1: [1]}, 1)
    assert "Broken.onBatchStarted failed" in caplog.text


def test_a_listener_may_be_added_late_and_may_stop_the_job(inline):
    class Stopper(StreamingListener):
        def onBatchCompleted(self, event):
            job.ssc.stop(stopSparkContext=False)

    with Job(inline) as job:
        seen = job.watch(job.queue([[1], [2], [3]]))
        job.run(1)
        job.ssc.addStreamingListener(Stopper())
        job.clock.advance(2)
        assert job.ssc.awaitTerminationOrTimeout(0)
    assert seen == {1: [1], 2: [2]}
