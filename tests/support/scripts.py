"""Runs jobs as real scripts."""

import subprocess
import sys
import textwrap


def command(folder, source, *options):
    script = folder / "job.py"
    script.write_text(textwrap.dedent(source))
    return [sys.executable, "-m", "dstreams", "run", *options, str(script)]


def run_script(folder, source, *options):
    return subprocess.run(
        command(folder, source, *options), cwd=folder, capture_output=True, text=True, timeout=100
    )


def printed_by(folder, source, *options):
    result = run_script(folder, source, *options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()
