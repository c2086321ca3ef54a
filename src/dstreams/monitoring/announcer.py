"""Tells listeners how batches go. Events have the shape of the Java objects that PySpark passes."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from dstreams.streaming.events import (
    Committed,
    Events,
    OutputBegan,
    OutputEnded,
    Planned,
    ReceiverChanged,
    Restored,
)
from dstreams.streaming.listeners import StreamingListener

_log = logging.getLogger("dstreams")


class Event:
    """Each field is read by calling it, as in `event.batchInfo().numRecords()`."""

    def __init__(self, **fields: Any) -> None:
        self._fields = fields

    def __getattr__(self, name: str) -> Callable[[], Any]:
        if name not in vars(self).get("_fields", ()):
            raise AttributeError(name)
        return lambda: self._fields[name]

    def __repr__(self) -> str:
        return f"Event({', '.join(f'{name}={value!r}' for name, value in self._fields.items())})"


def _now() -> int:
    return time.time_ns() // 1_000_000


class Announcer:
    """Times are milliseconds. As in Spark, one that is not known yet is -1."""

    def __init__(self, events: Events, listeners: Sequence[StreamingListener]) -> None:
        self._listeners = listeners
        self._batch: dict[str, Any] = {}
        events.subscribe(Restored, lambda _: self._tell("onStreamingStarted", time=_now()))
        events.subscribe(ReceiverChanged, self._receiver)
        events.subscribe(Planned, self._batch_started)
        events.subscribe(OutputBegan, self._output)
        events.subscribe(OutputEnded, self._output)
        events.subscribe(Committed, self._batch_completed)

    def _receiver(self, event: ReceiverChanged) -> None:
        change, stream, name, error = event
        info = Event(
            streamId=stream,
            name=name,
            active=change == "Started",
            location="driver",
            executorId="driver",
            lastErrorMessage=error,
            lastError=error,
            lastErrorTime=_now() if error else -1,
        )
        self._tell(f"onReceiver{change}", receiverInfo=info)

    def _batch_started(self, batch: Planned) -> None:
        if not self._listeners:
            return
        records = [amount.records or 0 for amount in batch.amounts.values()]
        inputs = {
            stream: Event(inputStreamId=stream, numRecords=n, metadata={}, metadataDescription=None)
            for stream, n in enumerate(records)
        }
        self._batch = {
            "batchTime": Event(milliseconds=batch.time),
            "streamIdToInputInfo": inputs,
            "numRecords": sum(records),
            "submissionTime": _now() - batch.lateness,
            "outputOperationInfos": {},
            **dict.fromkeys(["processingStartTime", "processingEndTime"], -1),
            **dict.fromkeys(["schedulingDelay", "processingDelay", "totalDelay"], -1),
        }
        self._tell("onBatchSubmitted", batchInfo=Event(**self._batch))
        self._batch.update(processingStartTime=_now(), schedulingDelay=batch.lateness)
        self._tell("onBatchStarted", batchInfo=Event(**self._batch))

    def _output(self, event: OutputBegan | OutputEnded) -> None:
        if not self._batch:
            return
        number, name, has_ended = event.number, str(event.site), isinstance(event, OutputEnded)
        failure = repr(event.error) if isinstance(event, OutputEnded) and event.error else None
        infos = self._batch["outputOperationInfos"]
        info = Event(
            batchTime=self._batch["batchTime"],
            id=number,
            name=name,
            description=name,
            startTime=infos[number].startTime() if has_ended else _now(),
            endTime=_now() if has_ended else -1,
            failureReason=failure,
        )
        self._batch["outputOperationInfos"] = {**infos, number: info}
        method = "onOutputOperationCompleted" if has_ended else "onOutputOperationStarted"
        self._tell(method, outputOperationInfo=info)

    def _batch_completed(self, _: Committed) -> None:
        if batch := self._batch:
            end, self._batch = _now(), {}
            batch.update(
                processingEndTime=end,
                processingDelay=end - batch["processingStartTime"],
                totalDelay=end - batch["submissionTime"],
            )
            self._tell("onBatchCompleted", batchInfo=Event(**batch))

    def _tell(self, method: str, **fields: Any) -> None:
        for listener in list(self._listeners):
            try:
                getattr(listener, method)(Event(**fields))
            except Exception:
                _log.exception("%s.%s failed.", type(listener).__name__, method)
