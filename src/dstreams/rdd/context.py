"""The entry point: it owns the workers, and makes the first RDDs."""

import atexit
import builtins
import logging
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, Self

from dstreams.engine.driver import Driver
from dstreams.engine.lineage import Node
from dstreams.engine.recipes import Given
from dstreams.engine.task import Operator, current_task
from dstreams.pipeline.sites import calling_site
from dstreams.rdd import conf as settings
from dstreams.rdd import inputs
from dstreams.rdd.accumulators import Accumulator, AccumulatorParam, apply_updates, new_accumulator
from dstreams.rdd.base import checked_count
from dstreams.rdd.broadcast import Broadcast
from dstreams.rdd.conf import SparkConf
from dstreams.rdd.dataset import RDD
from dstreams.rdd.master import Master
from dstreams.storage.paths import local_path, split_patterns

_DEFAULT_ATTEMPTS = 4
_LOG_LEVELS = {"ALL": 1, "TRACE": 5, "OFF": logging.CRITICAL + 1, **logging.getLevelNamesMapping()}


class SparkContext:
    """Starts worker processes, by default one for each core. A program has one at a time."""

    _active: ClassVar["SparkContext | None"] = None
    _lock: ClassVar[threading.RLock] = threading.RLock()
    _why_driver_only = "A task cannot use the SparkContext. Compute the value first, outside it."

    def __init__(
        self,
        master: str | None = None,
        appName: str | None = None,
        sparkHome: str | None = None,
        *,
        environment: dict[str, str] | None = None,
        conf: SparkConf | None = None,
    ) -> None:
        given = {"spark.master": master, "spark.app.name": appName, "spark.home": sparkHome}
        self._conf = SparkConf().setAll(conf.getAll() if conf else [])
        self._conf.setAll((key, value) for key, value in given.items() if value)
        self._conf.setAll(settings.overrides.items())
        self._conf.setIfMissing("spark.master", "local[*]").setIfMissing("spark.app.name", "job")
        self.master = str(self._conf.get("spark.master"))
        self.appName = str(self._conf.get("spark.app.name"))
        self.environment = {**settings.worker_environment(self._conf), **(environment or {})}
        self.startTime = round(time.time() * 1000)
        self.applicationId = f"local-{self.startTime}"
        self._shuffle_partitions = settings.count_setting(self._conf, "spark.default.parallelism")
        self._checkpoint_folder: str | None = None
        # What must end before the workers do, such as a running StreamingContext.
        self._before_stop: list[Callable[[], None]] = []
        with self._lock:
            self._start_workers()
            SparkContext._active = self
        atexit.register(self.stop)

    def _start_workers(self) -> None:
        if current_task.get():
            raise RuntimeError(
                "A task cannot create a SparkContext. If a module that the task imports creates "
                "one, move that line into a function."
            )
        if SparkContext._active:
            raise ValueError(
                "A SparkContext is already running. Stop it, or use SparkContext.getOrCreate()."
            )
        conf, master = self._conf, Master.parse(self.master)
        memory = settings.size_setting(conf, "spark.python.worker.memory", "512m")
        attempts = master.max_attempts or settings.count_setting(conf, "spark.task.maxFailures")
        root = local_path((conf.get("spark.local.dir") or tempfile.gettempdir()).split(",")[0])
        os.makedirs(root, exist_ok=True)
        self._scratch = tempfile.mkdtemp(prefix="dstreams-", dir=root)
        backend = master.start(self._scratch, memory, self.environment)
        self._workers = backend.workers
        self._driver = Driver(backend, attempts or _DEFAULT_ATTEMPTS, apply_updates)

    @classmethod
    def getOrCreate(cls, conf: SparkConf | None = None) -> "SparkContext":
        with cls._lock:
            return SparkContext._active or cls(conf=conf)

    def stop(self) -> None:
        """End the workers and remove the scratch folder."""
        while self._before_stop:
            self._before_stop.pop()()
        with self._lock:
            if SparkContext._active is self:
                SparkContext._active = None
                atexit.unregister(self.stop)
                self._driver.stop()
                shutil.rmtree(self._scratch, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<SparkContext master={self.master} appName={self.appName}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("the SparkContext exists only on the driver")

    @property
    def defaultParallelism(self) -> int:
        return self._shuffle_partitions or self._workers

    @property
    def defaultMinPartitions(self) -> int:
        return min(self.defaultParallelism, 2)

    def getConf(self) -> SparkConf:
        """A copy of the settings."""
        return SparkConf(loadDefaults=False).setAll(self._conf.getAll())

    def setLogLevel(self, logLevel: str) -> None:
        """Set the level of the `dstreams` logger."""
        if logLevel.upper() not in _LOG_LEVELS:
            raise ValueError(f"{logLevel!r} is no log level. Use one of {', '.join(_LOG_LEVELS)}.")
        logging.getLogger("dstreams").setLevel(_LOG_LEVELS[logLevel.upper()])

    def setCheckpointDir(self, dirName: str) -> None:
        """Choose where `RDD.checkpoint` stores records: in a new private folder inside this one."""
        root = local_path(dirName)
        os.makedirs(root, exist_ok=True)
        self._checkpoint_folder = tempfile.mkdtemp(prefix="rdds-", dir=root)

    def getCheckpointDir(self) -> str | None:
        return self._checkpoint_folder

    def parallelize(self, c: Iterable[Any], numSlices: int | None = None) -> RDD:
        """An RDD of a copy of the records."""
        count = self.defaultParallelism if numSlices is None else checked_count(int(numSlices))
        readers = inputs.slices(c, count, self._driver.packer)
        return self._read(lambda: readers)

    def range(
        self, start: int, end: int | None = None, step: int = 1, numSlices: int | None = None
    ) -> RDD:
        bounds = (0, start) if end is None else (start, end)
        return self.parallelize(builtins.range(*bounds, step), numSlices)

    def emptyRDD(self) -> RDD:
        """An RDD with no partitions."""
        return self._read(list)

    def textFile(
        self, name: str, minPartitions: int | None = None, use_unicode: bool = True
    ) -> RDD:
        """The lines of files, folders or patterns, listed with commas between them."""
        least = minPartitions or self.defaultParallelism
        return self._read(partial(inputs.text_partitions, split_patterns(name), least, use_unicode))

    def union(self, rdds: Sequence[RDD]) -> RDD:
        return rdds[0]._union(rdds[1:]) if rdds else self.emptyRDD()

    def broadcast(self, value: Any) -> Broadcast:
        """Share a read-only value, as it is now, with the workers. Tasks read its `value`."""
        broadcast = Broadcast(self._driver.packer.pack(value, calling_site()))
        broadcast.value = value
        return broadcast

    def accumulator(self, value: Any, accum_param: AccumulatorParam | None = None) -> Accumulator:
        return new_accumulator(value, accum_param)

    def runJob(
        self,
        rdd: RDD,
        partitionFunc: Callable[[Iterator[Any]], Iterable[Any]],
        partitions: Sequence[int] | None = None,
        allowLocal: bool = False,
    ) -> list[Any]:
        """Collect what `partitionFunc` returns for the given partitions, or for all."""
        count = rdd.getNumPartitions()
        if not all(0 <= index < count for index in partitions or ()):
            raise ValueError(f"The RDD has {count} partitions, so {partitions} are not all in it.")
        return rdd.mapPartitions(partitionFunc)._collect(partitions)

    def _read(self, list_readers: Callable[[], Sequence[Operator]]) -> RDD:
        return RDD(self, Node(Given(list_readers), calling_site()))
