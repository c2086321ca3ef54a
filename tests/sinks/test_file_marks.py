"""A folder that has lost its mark takes new batches only if it holds none of the sink's."""

import shutil

import pytest
from restart.lives import life, published

from dstreams import sinks
from dstreams.errors import HistoryError

each_saver = pytest.mark.parametrize(
    "save",
    [
        lambda stream, folder: stream.saveTo(sinks.Files(folder)),
        lambda stream, folder: stream.saveAsTextFiles(folder / "at", "txt"),
        lambda stream, folder: stream.saveAsTextFiles(f"local://{folder}/at"),
    ],
    ids=["Files", "saveAsTextFiles", "URL"],
)


def run(folder, save, at, checkpoint="ckpt"):
    with life(folder / checkpoint, at) as job:
        save(job.queue([[1], [2], [3]]), folder / "out")
        job.run(1)


def marks(folder):
    return [*folder.glob("out/.staging*/published.*"), *folder.glob("out/.mark-*")]


@each_saver
def test_a_lost_mark_is_refused_beside_the_sinks_batches(tmp_path, save):
    run(tmp_path, save, 0)
    shutil.copytree(tmp_path / "ckpt", tmp_path / "backup")
    run(tmp_path, save, 1)
    [mark] = marks(tmp_path)
    # A clean-up of empty files leaves it alone.
    assert mark.stat().st_size
    mark.unlink()
    with pytest.raises(HistoryError, match="has lost the mark"):
        run(tmp_path, save, 10, "backup")
    assert published(tmp_path / "out") == [[1], [2]]


@each_saver
def test_the_batches_of_another_sink_are_no_history(tmp_path, save):
    run(tmp_path, save, 0)
    shutil.rmtree(tmp_path / "out")
    (other := tmp_path / "out" / "at-1-1000").mkdir(parents=True)
    (other / "part-00000").write_text("7\n")
    run(tmp_path, save, 1)
    assert sorted(published(tmp_path / "out")) == [[2], [7]]
