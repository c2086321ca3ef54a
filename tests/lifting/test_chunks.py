"""A frame stays one `Frame` chunk on every path through the engine."""

import polars as pl

from dstreams import SparkContext
from dstreams.engine.operators import Apply
from dstreams.engine.shuffle import ShuffleAddressed
from dstreams.pipeline.chunks import Frame
from dstreams.rdd import primitives
from dstreams.sites import calling_site


def test_frames_pass_whole():
    def applied(rdd, function):
        return primitives.then(rdd, Apply(function, calling_site()))

    def make(index, flow):
        return (Frame(pl.DataFrame({"n": [n, n]})) for n in flow.rows())

    def address(index, flow):
        return [[(index % 2, chunk) for chunk in flow.chunks()]]

    def describe(index, flow):
        return [[(type(c).__name__, *next(iter(c))["n"]) for c in flow.chunks()]]

    with SparkContext("local[1]") as sc:
        frames = applied(sc.parallelize(range(5), 3), make)
        cached = applied(sc.parallelize(range(5), 3), make).cache()
        shuffled = primitives.shuffle(applied(frames, address), ShuffleAddressed(), 2)
        expected = [("Frame", n, n) for n in range(5)]
        paths = [frames.repartition(2), frames.repartition(7), frames.coalesce(1)]
        for rdd in [*paths, cached, cached, cached, shuffled]:
            assert sorted(applied(rdd, describe).collect()) == expected
        assert applied(frames.union(cached), describe).collect() == expected * 2
        assert [frame["n"].to_list() for frame in frames.collect()] == [[n, n] for n in range(5)]
