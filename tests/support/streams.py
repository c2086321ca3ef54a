"""Runs streams on a manual clock, with one batch a second."""

from hypothesis import strategies as st

from dstreams import ManualClock, StreamingContext

pairs = st.tuples(st.sampled_from("abcd"), st.integers(-5, 5))


def batches_of(records, most=12):
    """Lists of batches, many of them empty."""
    batch = st.one_of(st.just([]), st.lists(records, min_size=1, max_size=6))
    return st.integers(1, most).flatmap(lambda n: st.lists(batch, min_size=n, max_size=n))


class Job:
    """A StreamingContext and its clock. Batch number `n` is at second `n`."""

    def __init__(self, sc):
        self.clock = ManualClock()
        self.ssc = StreamingContext(sc, 1, clock=self.clock)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.ssc.stop(stopSparkContext=False)

    @property
    def number(self):
        return self.clock.now() // 1000

    def queue(self, batches, partitions=2):
        sc = self.ssc.sparkContext
        return self.ssc.queueStream([sc.parallelize(batch, partitions) for batch in batches])

    def generate(self, records_of, partitions=2):
        """A stream whose batch `n` is `records_of(n)`."""
        sc = self.ssc.sparkContext
        return self.ssc.queueStream([]).transform(
            lambda _: sc.parallelize(records_of(self.number), partitions)
        )

    def watch(self, stream, arrange=sorted):
        """A dict that gains the records of each batch, under its number."""
        seen = {}
        stream.foreachRDD(lambda rdd: seen.update({self.number: arrange(rdd.collect())}))
        return seen

    def watch_frames(self, stream):
        seen = {}
        stream.foreachFrame(lambda frame: seen.update({self.number: frame}))
        return seen

    def run(self, batches):
        self.ssc.start()
        self.clock.advance(batches)


def outputs(sc, batches, build, idle=0, arrange=sorted):
    """What `build(stream)` gives for these batches and `idle` empty ones, by batch number."""
    with Job(sc) as job:
        seen = job.watch(build(job.queue(batches)), arrange)
        job.run(len(batches) + idle)
    return seen


def save(sc, batches, sink, schema=None):
    """Deliver these batches to a sink. With a schema, as frames."""
    with Job(sc) as job:
        stream = job.queue(batches)
        (stream.toFrames(schema) if schema else stream).saveTo(sink)
        job.run(len(batches))


def grouped(pairs):
    groups = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def running_sum(values, total):
    return sum(values) + (total or 0)


def add_to_state(key, value, state):
    if state.isTimingOut():
        return None
    state.update((state.getOption() or 0) + value)
    return key, state.get()
