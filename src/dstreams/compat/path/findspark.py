"""Stands in for findspark, which would put a Spark installation ahead of dstreams on the path."""

import os


def find() -> str:
    return os.path.dirname(__file__)


def init(
    spark_home: str | None = None,
    python_path: str | None = None,
    edit_rc: bool = False,
    edit_profile: bool = False,
) -> None:
    """Nothing to do: `pyspark` is importable wherever this module is."""


def add_packages(packages: object) -> None:
    """Nothing to do: these are for the JVM."""


add_jars = add_packages
