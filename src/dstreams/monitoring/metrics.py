"""A job's totals, in Prometheus' text format."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from dstreams.monitoring.diagnosis import STATUSES, diagnose
from dstreams.monitoring.history import SECONDS_BUCKETS, History

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(history: History) -> bytes:
    return generate_latest(_Collector(history))


class _Collector:
    def __init__(self, history: History) -> None:
        self._history = history

    def collect(self) -> Iterator[Metric]:
        for part in (_of_job, _of_batches, _of_operators, _of_workers):
            yield from part(self._history)


def _of_job(history: History) -> Iterator[Metric]:
    status = diagnose(history).status
    yield _family("info", "The job's name.", "name", {history.name: 1})
    statuses = {one: one == status for one in STATUSES}
    yield _family("status", "1 for the status that the job is in.", "status", statuses)
    yield _single("batch_interval_seconds", "How often a batch is due.", history.interval)
    yield _single("dead_letters_total", "Records that functions failed on.", history.dead_letters)
    yield _single("recomputed_partitions_total", "Tasks that ran again.", history.recomputed)


def _of_batches(history: History) -> Iterator[Metric]:
    bounds = [*map(str, map(float, SECONDS_BUCKETS)), "+Inf"]
    yield HistogramMetricFamily(
        "dstreams_batch_duration_seconds",
        "How long the committed batches took.",
        buckets=list(zip(bounds, accumulate(history.batches_by_seconds), strict=True)),
        sum_value=history.batch_seconds,
    )
    delay = history.batches[-1].figures.delay if history.batches else None
    yield _single("batch_delay_seconds", "How late the last batch began.", delay)
    yield _single("last_commit_timestamp_seconds", "When it last committed.", history.committed_at)


def _of_operators(history: History) -> Iterator[Metric]:
    for name, field, text in (
        ("input_bytes_total", "bytes", "Bytes in committed batches."),
        ("input_records_total", "records", "Records in committed batches."),
        ("backlog_bytes", "backlog_bytes", "Bytes that the last batch left waiting."),
        ("backlog_records", "backlog_records", "Records that the last batch left waiting."),
    ):
        yield _family(name, text, "source", _fields(history.sources, field))
    yield _family("state_bytes", "Stored state and window panes.", "operator", history.state_bytes)
    for name, field, text in (
        ("late_records_total", "late", "Records that came behind the watermark."),
        ("watermark_timestamp_seconds", "watermark", "How far event time has come."),
    ):
        yield _family(name, text, "operator", _fields(history.watermarks, field))


def _of_workers(history: History) -> Iterator[Metric]:
    for name, field, text in (
        ("tasks_total", "tasks", "Tasks that have ended."),
        ("task_seconds_total", "seconds", "The time spent in tasks."),
        ("task_failures_total", "failures", "Tasks that raised an error."),
        ("worker_losses_total", "losses", "How often the worker was lost during a task."),
    ):
        yield _family(name, text, "worker", _fields(history.workers, field))


def _fields(records: Mapping[Any, object], field: str) -> dict[Any, float | None]:
    return {key: getattr(record, field) for key, record in records.items()}


def _single(name: str, text: str, value: float | None) -> Metric:
    return _kind(name)(f"dstreams_{name}", text, value)


def _family(name: str, text: str, label: str, values: Mapping[Any, float | None]) -> Metric:
    """A value that is not known has no sample."""
    family = _kind(name)(f"dstreams_{name}", text, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([str(key)], value)
    return family


def _kind(name: str) -> type[CounterMetricFamily | GaugeMetricFamily]:
    return CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
