import pytest

from dstreams import ManualClock, StreamingContext


class Crash(Exception):
    pass


class Watcher:
    """A job on a manual clock that can be stopped, crashed and resumed."""

    def __init__(self, sc, folder, checkpoint):
        self.sc, self.folder, self.checkpoint = sc, folder, checkpoint
        self.clock = ManualClock()
        self.ssc = None
        self._batches = []
        self._must_crash = False

    def define(self, pattern="", make=None, **options):
        self.ssc = StreamingContext(self.sc, 1, clock=self.clock)
        self.ssc.checkpoint(self.checkpoint, resume=True)
        path = str(self.folder / pattern)
        stream = make(self.ssc, path) if make else self.ssc.textFileStream(path, **options)
        stream.foreachRDD(self._collect)

    def start(self, *arguments, **options):
        self.define(*arguments, **options)
        self.ssc.start()

    def drain(self, *arguments, **options):
        """The batches that are not empty."""
        self.define(*arguments, **options)
        self.ssc.drain()
        return [batch for batch in self._take() if batch]

    def stop(self):
        if self.ssc:
            self.ssc.stop(stopSparkContext=False)

    def restart(self, *arguments, **options):
        self.stop()
        self.start(*arguments, **options)

    def run(self, seconds=1):
        """The records of the batches of this many seconds."""
        self.clock.advance(seconds)
        return [record for batch in self._take() for record in batch]

    def crash(self):
        """Fail the next batch once it is planned, and return its records."""
        self._must_crash = True
        with pytest.raises(Crash) as caught:
            self.clock.advance(1)
        self._must_crash = False
        return caught.value.args[0]

    def before_reading(self, action):
        """For `make`: lines, with `action` called between planning and reading each batch."""
        return lambda ssc, path: ssc.textFileStream(path).transform(lambda r: (action(), r)[1])

    def append(self, name, data):
        with open(self.folder / name, "ab") as file:
            file.write(data.encode() if isinstance(data, str) else data)

    def _collect(self, rdd):
        records = rdd.collect()
        if self._must_crash:
            raise Crash(records)
        self._batches.append(records)

    def _take(self):
        batches, self._batches = self._batches, []
        return batches


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def job(inline, folder, tmp_path):
    watcher = Watcher(inline, folder, tmp_path / "checkpoint")
    yield watcher
    watcher.stop()


@pytest.fixture
def parallel_job(sc, folder, tmp_path):
    watcher = Watcher(sc, folder, tmp_path / "checkpoint")
    yield watcher
    watcher.stop()
