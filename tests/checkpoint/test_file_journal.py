"""The file source's part of format 1. It holds paths and inodes, so the test writes it."""

import json
import struct
import zlib
from urllib.parse import quote

from support.streams import Job


def record(value):
    body = json.dumps(value).encode()
    return b"dstreams 1 %08x\n%b" % (zlib.crc32(b"1" + body), body)


def entry(files, gone):
    body = json.dumps({"files": files, "gone": gone}).encode()
    return struct.pack("<QI", len(body), zlib.crc32(body)) + body


def fingerprint(path, length):
    data = path.read_bytes()[:length]
    return zlib.crc32(data[:1024] + data[-1024:])


def row(number, path, offset):
    status = path.stat()
    identity = [number, quote(str(path)), status.st_ino, 0]
    return [*identity, offset, status.st_mtime_ns, 0, offset, offset, fingerprint(path, offset)]


def test_a_journal_and_a_plan_of_format_1_resume(inline, tmp_path):
    (folder := tmp_path / "input").mkdir()
    (done := folder / "done").write_text("read\n" * 1000)
    (growing := folder / "é b").write_text("read\nplanned\nunread\n")
    (folder / "new").write_text("new\n")
    journal = entry([row(1, done, 5000), row(2, growing, 0), row(3, folder / "new", 4)], [])
    journal += entry([row(2, growing, 5)], [3])
    label = "source.FileSource-1"
    name = f"{label}.files-0123456789abcdef"
    identity = {"label": label, "kind": "source.FileSource", "place": "2bf584c6db3c0eb3"}
    source = {
        "identity": identity | dict.fromkeys(["code", "upstream", "function", "site"], ""),
        "notes": {"journal": name, "end": len(journal), "pattern": zlib.crc32(bytes(folder))},
        "parts": [{"role": "log", "time": 0, "partitions": [[[name, 0, len(journal)]]]}],
    }
    piece = [quote(str(growing)), growing.stat().st_ino, 5, 13, fingerprint(growing, 13)]
    (run := tmp_path / "ckpt" / "run-000001-0123456789abcdef").mkdir(parents=True)
    (run / name).write_bytes(journal + b"a torn entry")
    (run / "manifest").write_bytes(record({"zero": 0, "time": 0, "entries": [source]}))
    (run / "plan").write_bytes(record({"time": 1000, "inputs": {label: [piece]}}))

    with Job(inline) as job:
        job.ssc.checkpoint(run.parent, resume=True)
        seen = job.watch(job.ssc.textFileStream(folder))
        job.run(3)
    assert list(seen.values())[:3] == [["planned"], ["new", "unread"], []]
