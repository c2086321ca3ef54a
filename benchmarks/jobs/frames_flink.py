"""Word count and ads in Flink SQL with no checkpoints, timed on a second pass over all input.

The first pass warms the JVM and writes the changes that are digested. The second writes nothing.
"""

import json
import os
from collections import Counter
from pathlib import Path

from protocol import WORKERS, Digest, Settings, digest_of, report
from pyflink.common import Configuration
from pyflink.table import EnvironmentSettings, FormatDescriptor, TableDescriptor, TableEnvironment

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


def wordcount(env: TableEnvironment, settings: Settings) -> str:
    declare(env, "lines (line STRING)", settings.input, "csv")
    return """
        SELECT word, COUNT(*) AS n FROM lines CROSS JOIN UNNEST(SPLIT(line, ' ')) AS words (word)
        GROUP BY word"""


def ads(env: TableEnvironment, settings: Settings) -> str:
    lookup = Path("campaigns.csv").resolve()
    lookup.write_text("".join(f"{ad},{name}\n" for ad, name in settings.campaigns().items()))
    declare(env, "campaigns (ad_id STRING, campaign STRING)", lookup, "csv")
    events = "events (ad_id STRING, event_type STRING, event_time BIGINT)"
    declare(env, events, settings.input, "json")
    return """
        SELECT campaign, event_time / 10000 AS bucket, COUNT(*) AS n
        FROM events JOIN campaigns USING (ad_id) WHERE event_type = 'view'
        GROUP BY campaign, event_time / 10000"""


def digest_of_changes(folder: Path) -> Digest:
    rows: Counter[tuple[object, ...]] = Counter()
    for path in folder.glob("part-*"):
        for change in map(json.loads, path.read_text().splitlines()):
            for side, sign in (("before", -1), ("after", 1)):
                if change[side]:
                    rows[tuple(change[side].values())] += sign
    return digest_of(rows.elements())


def main() -> None:
    os.environ["JVM_ARGS"] = "-XX:+UseParallelGC -Xms6g -Xmx6g"
    # Otherwise PyFlink listens on every interface for Python functions, and these jobs have none.
    os.environ["_python_worker_execution_mode"] = "process"  # noqa: SIM112
    settings = Settings.from_command_line()
    options = Configuration()
    for name, value in OPTIONS.items():
        options.set_string(name, value)
    builder = EnvironmentSettings.new_instance().in_streaming_mode()
    env = TableEnvironment.create(builder.with_configuration(options).build())
    counts = env.sql_query({"wordcount": wordcount, "ads": ads}[settings.job](env, settings))

    changes = Path("changes").resolve()
    files = TableDescriptor.for_connector("filesystem").option("path", str(changes))
    counts.execute_insert(
        files.format(FormatDescriptor.for_format("debezium-json").build()).build()
    ).wait()
    job = counts.execute_insert(TableDescriptor.for_connector("blackhole").build())
    milliseconds = job.get_job_client().get_job_execution_result().result().get_net_runtime()
    report(milliseconds / 1000, digest_of_changes(changes))


if __name__ == "__main__":
    main()
