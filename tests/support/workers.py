"""Looks at the worker processes of this test's context."""

import re
from pathlib import Path

import psutil
import pytest

from dstreams import SparkContext
from support.faults import wait_until

needs_proc = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="Needs /proc")


def workers():
    context = SparkContext.active()
    if not (context and context.runtime.cluster):
        return psutil.Process().children()
    # Those of a cluster are children of its actors.
    processes = psutil.process_iter(["cmdline"])
    return [p for p in processes if context.runtime.scratch in (p.info["cmdline"] or ())]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill_workers():
    for process in workers():
        process.kill()
        wait_until(lambda process=process: has_ended(process))


def peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) << 10
