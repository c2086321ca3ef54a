"""The order of files that are found together."""

import gzip
import os

from support.streams import Job


def test_rotations_are_read_before_their_log_and_other_files_by_name(inline, tmp_path):
    names = ["part-2", "part-1", "app.log.10.gz", "app.log.2", "app.log.1", "app.log"]
    for age, name in enumerate(names):
        line = f"{name}\n".encode()
        (tmp_path / name).write_bytes(gzip.compress(line) if name.endswith(".gz") else line)
        os.utime(tmp_path / name, (age, age))
    with Job(inline) as job:
        seen = job.watch(job.ssc.textFileStream(tmp_path), list)
        job.ssc.drain()
    assert list(seen.values()) == [[*names[2:], "part-1", "part-2"]]
