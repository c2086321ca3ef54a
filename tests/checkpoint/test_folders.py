"""What a local checkpoint folder holds."""

import os
import zlib

import pytest
from support.streams import Job, add_to_state, running_sum

from dstreams import StateSpec
from dstreams.errors import CheckpointError, DamagedDataError


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def size(folder):
    return sum(map(len, contents(folder).values()))


def run(sc, folder):
    with Job(sc) as job:
        job.ssc.checkpoint(folder, resume=True)
        pairs = job.generate(lambda number: [("a", 1), ("b", 2)])
        job.watch(pairs.updateStateByKey(running_sum).window(2))
        job.run(2)


@pytest.mark.parametrize("record", ["manifest", "plan"])
def test_a_newer_version_is_refused_and_left_alone(inline, tmp_path, record):
    run(inline, tmp_path)
    body = b"anything that a later release may write"
    (path,) = tmp_path.glob(f"run-*/{record}")
    path.write_bytes(b"dstreams 3 %08x\n%b" % (zlib.crc32(b"3" + body), body))
    before = contents(tmp_path)
    with pytest.raises(CheckpointError, match=r"version 3, .* reads up to 2\. Upgrade dstreams"):
        run(inline, tmp_path)
    assert contents(tmp_path) == before


def test_a_damaged_version_is_not_taken_for_a_newer_one(inline, tmp_path):
    run(inline, tmp_path)
    (path,) = tmp_path.glob("run-*/manifest")
    path.write_bytes(path.read_bytes().replace(b"dstreams 2", b"dstreams 3", 1))
    with pytest.raises(DamagedDataError, match="manifest fails its checksum"):
        run(inline, tmp_path)


@pytest.fixture
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def test_everything_is_private_to_its_owner(no_umask, sc, tmp_path):
    run(sc, folder := tmp_path / "ckpt")
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in (folder, *folder.rglob("*"))}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_rewriting_the_same_keys_does_not_grow_the_folder(inline, tmp_path):
    with Job(inline) as job:
        job.ssc.checkpoint(tmp_path)
        pairs = job.generate(lambda number: [(f"key {i}", 1) for i in range(10_000)])
        job.watch(pairs.updateStateByKey(running_sum), len)
        job.run(1)
        live = size(tmp_path)
        for _ in range(25):
            job.clock.advance(1)
            assert size(tmp_path) < 5 * live


def test_the_folder_shrinks_when_keys_and_panes_expire(inline, tmp_path):
    with Job(inline) as job:
        job.ssc.checkpoint(tmp_path)
        pairs = job.generate(lambda number: [(f"key {i}", 1) for i in range(20_000) if number == 1])
        job.watch(pairs.mapWithState(StateSpec.function(add_to_state).timeout(2)), len)
        job.watch(pairs.window(2), len)
        job.run(1)
        assert size(tmp_path) > 400_000
        job.clock.advance(5)
        assert size(tmp_path) < 2_000
