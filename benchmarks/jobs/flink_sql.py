"""Runs a query in Flink SQL with no checkpoints, timed on a second pass over all input.

The first pass warms the JVM and writes the changes that are digested. The second writes nothing.
"""

import json
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from pyflink.common import Configuration
from pyflink.table import EnvironmentSettings, FormatDescriptor, TableDescriptor, TableEnvironment

from benchmarks.jobs.protocol import WORKERS, Digest, Settings, digest_of, report

OPTIONS = {
    "parallelism.default": str(WORKERS),
    "pipeline.object-reuse": "true",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "1 s",
    "table.exec.mini-batch.size": "100000",
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
}


def declare(env: TableEnvironment, table: str, path: Path | str, file_format: str) -> None:
    options = f"'connector' = 'filesystem', 'path' = '{path}', 'format' = '{file_format}'"
    env.execute_sql(f"CREATE TABLE {table} WITH ({options})")


def digest_of_changes(folder: Path) -> Digest:
    rows: Counter[tuple[object, ...]] = Counter()
    for path in folder.glob("part-*"):
        for change in map(json.loads, path.read_text().splitlines()):
            for side, sign in (("before", -1), ("after", 1)):
                if change[side]:
                    rows[tuple(change[side].values())] += sign
    return digest_of(rows.elements())


def run_query(job: Callable[[TableEnvironment, Settings], str]) -> None:
    os.environ["JVM_ARGS"] = "-XX:+UseParallelGC -Xms6g -Xmx6g"
    # Otherwise PyFlink listens on every interface for Python functions, and these jobs have none.
    os.environ["_python_worker_execution_mode"] = "process"  # noqa: SIM112
    settings = Settings.from_command_line()
    options = Configuration()
    for name, value in OPTIONS.items():
        options.set_string(name, value)
    builder = EnvironmentSettings.new_instance().in_streaming_mode()
    env = TableEnvironment.create(builder.with_configuration(options).build())
    counts = env.sql_query(job(env, settings))

    changes = Path("changes").resolve()
    files = TableDescriptor.for_connector("filesystem").option("path", str(changes))
    counts.execute_insert(
        files.format(FormatDescriptor.for_format("debezium-json").build()).build()
    ).wait()
    job = counts.execute_insert(TableDescriptor.for_connector("blackhole").build())
    milliseconds = job.get_job_client().get_job_execution_result().result().get_net_runtime()
    report(seconds=milliseconds / 1000, digest=digest_of_changes(changes))
