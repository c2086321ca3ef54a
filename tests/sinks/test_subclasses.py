"""A subclass of a built-in sink that overrides `stage` sees frames, and may pass on either kind."""

import polars as pl
import pytest

from dstreams import sinks


@pytest.mark.parametrize("as_rows", [False, True])
def test_an_overridden_stage_is_given_the_frames(tmp_path, as_rows):
    class Positive(sinks.Sql):
        def stage(self, delivery, records):
            frames = [frame.filter(pl.col("n") > 0) for frame in records]
            return super().stage(delivery, pl.concat(frames).to_dicts() if as_rows else frames)

    sink = Positive(f"sqlite:///{tmp_path}/db", "numbers")
    frames = iter([pl.DataFrame({"n": [-1, 2]})])
    staged = sink.stage_frames(sinks.Delivery("run", "sink", 1), frames)
    assert [row for item in staged for row in sink.unstage(item)] == [{"n": 2}]
