"""Runs streams on a manual clock, with one batch a second."""

from hypothesis import strategies as st

from dstreams import StreamingContext
from dstreams.testing import Launch

pairs = st.tuples(st.sampled_from("abcd"), st.integers(-5, 5))


def batches_of(records, most=12):
    """Lists of batches, many of them empty."""
    batch = st.one_of(st.just([]), st.lists(records, min_size=1, max_size=6))
    return st.integers(1, most).flatmap(lambda n: st.lists(batch, min_size=n, max_size=n))


class Job(Launch):
    """Batch number `n` is at second `n`."""

    def __init__(self, sc):
        super().__init__(StreamingContext(sc, 1))

    @property
    def number(self):
        return self.clock.now() // 1000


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
