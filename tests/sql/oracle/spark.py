"""Asks real PySpark, which runs in a process and an environment of its own."""

import base64
import json
import os
import pickle
import subprocess
from pathlib import Path

from sql.oracle.values import SCHEMA

# Whether ANSI mode is on, and the session's zone.
SETTINGS = [(True, "UTC"), (False, "America/New_York"), (False, "UTC"), (True, "America/New_York")]


class Spark:
    def __init__(self, python):
        self._process = subprocess.Popen(
            [python, Path(__file__).with_name("spark_side.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"TZ": "UTC", "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": python},
        )

    def answers(self, rows, texts, settings):
        """For each text, its answer under each of the settings."""
        request = pickle.dumps((rows, SCHEMA, settings, texts))
        self._process.stdin.write(base64.b64encode(request) + b"\n")
        self._process.stdin.flush()
        return list(zip(*json.loads(self._process.stdout.readline()), strict=True))

    def close(self):
        self._process.communicate()
