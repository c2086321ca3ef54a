"""Makes a query's progress reports from its events."""

import json
import time
from collections.abc import Mapping
from typing import Any

from dstreams.sql.streaming.course import Course
from dstreams.sql.streaming.progress import (
    SinkProgress,
    SourceProgress,
    StateOperatorProgress,
    StreamingQueryProgress,
    iso_time,
)
from dstreams.sql.streaming.sources import QuerySource
from dstreams.streaming.events import Events, Opened, Planned, Planning

_STATE_FIGURES = ("numRowsTotal", "numRowsUpdated", "numRowsRemoved", "numRowsDroppedByWatermark")


class Reporter:
    def __init__(
        self,
        events: Events,
        course: Course,
        sources: Mapping[str, QuerySource],
        operators: Mapping[str, str],
        sink: str,
    ) -> None:
        """Sources and operators are by the names of their nodes."""
        self._course, self._sources, self._operators, self._sink = course, sources, operators, sink
        self._offsets = dict.fromkeys(sources, "null")
        self._began = self._planned = self._previous = 0.0
        events.subscribe(Opened, self._opened)
        events.subscribe(Planning, self._planning)
        events.subscribe(Planned, self._has_planned)

    def report(self, run_id: str, name: str | None, is_idle: bool) -> StreamingQueryProgress:
        """Of the trigger that has just ended."""
        course, now = self._course, time.time()
        rows = {n: 0 if is_idle else course.meter.total(n, "rows") for n in self._sources}
        since_previous, seconds = self._began - self._previous, now - self._began

        def rates(count: int) -> dict[str, float]:
            return {
                "numInputRows": count,
                "inputRowsPerSecond": count / since_previous if since_previous > 0 else 0.0,
                "processedRowsPerSecond": count / seconds if seconds > 0 else 0.0,
            }

        starts, ends = self._offsets, self._current_offsets()
        self._offsets = ends
        durations = {"latestOffset": (now if is_idle else self._planned) - self._began}
        if not is_idle:
            durations["addBatch"] = now - self._planned
        return StreamingQueryProgress(
            id=course.notes.id,
            runId=run_id,
            name=name,
            timestamp=iso_time(int(self._began * 1000)),
            batchId=course.notes.batch + is_idle,
            batchDuration=round(seconds * 1000),
            **rates(sum(rows.values())),
            durationMs={
                step: round(length * 1000)
                for step, length in (durations | {"triggerExecution": seconds}).items()
            },
            eventTime=self._event_time(is_idle),
            stateOperators=[self._state(node, is_idle) for node in self._operators],
            sources=[
                SourceProgress(
                    description=source.title,
                    startOffset=starts[node],
                    endOffset=ends[node],
                    latestOffset=json.dumps(source.latest_offsets()),
                    **rates(rows[node]),
                    metrics={},
                )
                for node, source in self._sources.items()
            ],
            sink=SinkProgress(description=self._sink, numOutputRows=self._output_rows(is_idle)),
            observedMetrics={},
        )

    def _opened(self, event: Opened) -> None:
        if self._course.notes.batch >= 0:
            self._offsets = self._current_offsets()

    def _planning(self, _: Planning) -> None:
        now = time.time()
        self._previous, self._began = self._began or now, now

    def _has_planned(self, _: Planned) -> None:
        self._planned = time.time()

    def _current_offsets(self) -> dict[str, str]:
        return {node: json.dumps(source.offsets()) for node, source in self._sources.items()}

    def _output_rows(self, is_idle: bool) -> int:
        """-1 where the sink does not count, as in Spark."""
        counts = self._course.meter.values("sink", "rows")
        return 0 if is_idle else sum(counts) if counts else -1

    def _event_time(self, is_idle: bool) -> dict[str, str]:
        course, times = self._course, {}
        for node in list(course.delays)[:1]:
            if not is_idle and (count := course.meter.total(node, "rows")):
                times["avg"] = int(course.meter.total(node, "sum") / count)
                times["max"] = max(course.meter.values(node, "max"))
                times["min"] = min(course.meter.values(node, "min"))
            times["watermark"] = course.notes.watermark
        return {name: iso_time(value) for name, value in times.items()}

    def _state(self, node: str, is_idle: bool) -> StateOperatorProgress:
        figures: dict[str, Any] = dict.fromkeys(_STATE_FIGURES, 0)
        for figure in _STATE_FIGURES[: 1 if is_idle else None]:
            figures[figure] = self._course.meter.total(node, figure)
        return StateOperatorProgress(operatorName=self._operators[node], **figures)
