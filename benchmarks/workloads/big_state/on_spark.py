"""Compile BigState.java against the jars of the pyspark package, and submit it."""

import shutil
import subprocess
from pathlib import Path

import pyspark

from benchmarks.jobs.protocol import BATCH_SECONDS, RAW_FILES, WORKERS, Settings, checkpoint_folder


def main():
    settings = Settings.from_command_line()
    if not (shutil.which("javac") and shutil.which("jar")):
        raise SystemExit("javac and jar are not on PATH: install a JDK, version 17 or newer.")
    spark_home = Path(pyspark.__file__).parent
    source = Path(__file__).with_name("BigState.java")
    jars = spark_home / "jars" / "*"
    subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", "classes", source], check=True)
    subprocess.run(["jar", "cf", "job.jar", "-C", "classes", "."], check=True)
    arguments = [
        settings.input,
        checkpoint_folder(),
        WORKERS,
        settings.keys,
        settings.warm_up_batches,
        settings.timed_batches,
        BATCH_SECONDS * 1000,
    ]
    submit = [spark_home / "bin" / "spark-submit", "--conf", "=".join(RAW_FILES)]
    subprocess.run([*submit, "--class", "BigState", "job.jar", *map(str, arguments)], check=True)


main()
