"""Tells listeners how batches go. Events have the shape of the Java objects that PySpark passes."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

_log = logging.getLogger("dstreams")


class StreamingListener:
    """Override any of these. They are called between the steps of a batch, so keep them short."""

    def onStreamingStarted(self, streamingStarted: Any) -> None: ...
    def onReceiverStarted(self, receiverStarted: Any) -> None: ...
    def onReceiverError(self, receiverError: Any) -> None: ...
    def onReceiverStopped(self, receiverStopped: Any) -> None: ...
    def onBatchSubmitted(self, batchSubmitted: Any) -> None: ...
    def onBatchStarted(self, batchStarted: Any) -> None: ...
    def onBatchCompleted(self, batchCompleted: Any) -> None: ...
    def onOutputOperationStarted(self, outputOperationStarted: Any) -> None: ...
    def onOutputOperationCompleted(self, outputOperationCompleted: Any) -> None: ...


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

    def __init__(self, listeners: Sequence[StreamingListener]) -> None:
        self._listeners = listeners
        self._batch: dict[str, Any] = {}

    def job_started(self) -> None:
        self._tell("onStreamingStarted", time=_now())

    def receiver(self, method: str, stream: int, name: str, error: str = "") -> None:
        info = Event(
            streamId=stream,
            name=name,
            active=method == "onReceiverStarted",
            location="driver",
            executorId="driver",
            lastErrorMessage=error,
            lastError=error,
            lastErrorTime=_now() if error else -1,
        )
        self._tell(method, receiverInfo=info)

    def batch_started(self, batch_time: int, lateness: int, records: list[int]) -> None:
        if not self._listeners:
            return
        inputs = {
            stream: Event(inputStreamId=stream, numRecords=n, metadata={}, metadataDescription=None)
            for stream, n in enumerate(records)
        }
        self._batch = {
            "batchTime": Event(milliseconds=batch_time),
            "streamIdToInputInfo": inputs,
            "numRecords": sum(records),
            "submissionTime": _now() - lateness,
            "outputOperationInfos": {},
            **dict.fromkeys(["processingStartTime", "processingEndTime"], -1),
            **dict.fromkeys(["schedulingDelay", "processingDelay", "totalDelay"], -1),
        }
        self._tell("onBatchSubmitted", batchInfo=Event(**self._batch))
        self._batch.update(processingStartTime=_now(), schedulingDelay=lateness)
        self._tell("onBatchStarted", batchInfo=Event(**self._batch))

    def output(self, number: int, name: str, has_ended: bool, failure: str | None = None) -> None:
        if not self._batch:
            return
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

    def batch_completed(self) -> None:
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
