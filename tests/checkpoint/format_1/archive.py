"""Unpacks a stored working folder, and resumes its job."""

import json
import os
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ARCHIVES = Path(__file__).with_name("archives")


def unpack(name, folder):
    """Return what the job's server held, if it had one."""
    if not Path("/proc/self/cwd").exists():
        pytest.skip("The stored paths begin with /proc/self/cwd.")
    with tarfile.open(ARCHIVES / f"{name}.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)
        archive.extractall(folder)
    server = folder / "server.json"
    return json.loads(server.read_text()) if server.exists() else None


def resume(job, folder, master, **variables):
    """Return the records of each stream that the job shows, by batch."""
    command = [sys.executable, Path(__file__).with_name("jobs") / f"{job}.py", master]
    result = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=200
    )
    assert result.returncode == 0, result.stderr
    return pickle.loads((folder / "shown.pickle").read_bytes())
