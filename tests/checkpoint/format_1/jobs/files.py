"""Files that are read in part, in full or not yet, as lines and as frames."""

import gzip
import os
from pathlib import Path

from launch import HERE, START, launch, show

FOLDER = os.environ.get("INPUT", HERE)
# A compressed file is read 5 s after its last change: before, in and after batch 4.
WRITES = {
    -4: {"logs/read.gz": gzip.compress(b"read 1\nread 2\n")},
    -1: {"logs/planned.gz": gzip.compress(b"planned 1\nplanned 2\n")},
    1: {
        "logs/done.log": b"done 1\n",
        "logs/grows é.log": b"grows 1\n",
        "rows/a.csv": b"k;v\na;1\n",
    },
    2: {"logs/grows é.log": b"grows 2\n", "rows/a.csv": b"b;2\n"},
    3: {"logs/grows é.log": b"grows 3\n", "logs/waits.gz": gzip.compress(b"waits\n")},
    4: {"logs/grows é.log": b"grows 4\nhalf a", "logs/new.log": b"new 4\n", "rows/a.csv": b"c;4\n"},
    5: {"logs/grows é.log": b" line\n", "logs/later.log": b"later 5\n", "rows/a.csv": b"d;5\n"},
    6: {"logs/done.log": b"done 6\n"},
}


def append(name, data, second):
    with Path(name).open("ab") as file:
        file.write(data)
    os.utime(name, (second, second))


def feed(number):
    for name, data in WRITES.get(number, {}).items():
        append(name, data, START + number - 1)


def define(ssc):
    if not Path("logs").exists():
        for name in ("logs", "rows", "old"):
            Path(name).mkdir()
        append("old/left out.log", b"left out\n", START - 100)
    show("logs", ssc.textFileStream(f"{FOLDER}/logs", newFilesOnly=False, name="logs"))
    show("old", ssc.textFileStream(f"{FOLDER}/old", name="old"))
    show("rows", ssc.frameStream(f"{FOLDER}/rows", "csv", {"k": str, "v": int}, name="rows"))


launch(define, feed, first=-4, last=12)
