"""The programs in docs/kafka.md."""

import subprocess
import sys

import pytest
from test_docs import programs

CASES = [
    ("views", ("ann", "/"), "counts", [b"1", b"2"]),
    (
        "orders",
        '{"shop": "ann", "price": 3}',
        "revenue",
        [b'{"shop":"ann","revenue":3}', b'{"shop":"ann","revenue":6}'],
    ),
]


EXAMPLES = list(zip(programs("docs/kafka.md"), CASES, strict=True))


@pytest.mark.parametrize(("program", "case"), EXAMPLES, ids=["rows", "frames"])
def test_an_example_goes_on_after_a_restart(kafka, tmp_path, program, case):
    source, message, target, expected = case
    (tmp_path / "job.py").write_text(program)
    for topic in (source, target):
        kafka.new_topic(name=topic)
    for _ in expected:
        kafka.send(source, [message])
        command = [sys.executable, "-m", "dstreams", "run", "--drain", "job.py", kafka.address]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
    assert kafka.pairs(target) == [(b"ann", value) for value in expected]
