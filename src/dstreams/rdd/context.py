"""The entry point: it holds the settings, and starts and stops the workers."""

import atexit
import contextlib
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

from dstreams.backends import scratch
from dstreams.connectors.service import close_all
from dstreams.engine.cluster import SharedFolder
from dstreams.engine.driver import LONG_TASK_SECONDS, Driver
from dstreams.engine.task import current_task
from dstreams.rdd import conf as settings
from dstreams.rdd import hadoop_settings, signals, stop_limit
from dstreams.rdd.accumulators import Accumulator, AccumulatorParam, apply_updates, new_accumulator
from dstreams.rdd.broadcast import Broadcast
from dstreams.rdd.conf import SparkConf
from dstreams.rdd.context_files import ContextFiles
from dstreams.rdd.context_jobs import this_thread
from dstreams.rdd.jvm_only import JvmOnlyContext, unsupported
from dstreams.rdd.master import Master
from dstreams.rdd.spark_files import ROOT_VARIABLE, SparkFiles
from dstreams.rdd.status import StatusTracker
from dstreams.sites import calling_site
from dstreams.storage.paths import local_path

# The release whose API dstreams follows. Scripts compare it to choose between calls.
SPARK_VERSION = "4.3.0"

_DEFAULT_ATTEMPTS = 4
_FROZEN_SECONDS = 20
_STOP_SECONDS = 10
_LOG_LEVELS = {"ALL": 1, "TRACE": 5, "OFF": logging.CRITICAL + 1, **logging.getLevelNamesMapping()}


class SparkContext(ContextFiles, JvmOnlyContext):
    """Starts worker processes, by default one for each core. A program has one at a time.

    `batchSize`, `serializer` and the profiler classes are accepted for PySpark's sake, and unused.
    """

    version = SPARK_VERSION
    # The address of the dashboard, while a streaming job of this context serves one.
    uiWebUrl: str | None = None

    _active: ClassVar["SparkContext | None"] = None
    # PySpark's name for it, which scripts read although it is private.
    _active_spark_context: ClassVar["SparkContext | None"] = None
    _lock: ClassVar[threading.RLock] = threading.RLock()
    _why_driver_only = "A task cannot use the SparkContext. Compute the value first, outside it."

    def __init__(
        self,
        master: str | None = None,
        appName: str | None = None,
        sparkHome: str | None = None,
        pyFiles: Iterable[str] | None = None,
        environment: dict[str, str] | None = None,
        batchSize: int = 0,
        serializer: object = None,
        conf: SparkConf | None = None,
        gateway: None = None,
        jsc: None = None,
        profiler_cls: object = None,
        udf_profiler_cls: object = None,
        memory_profiler_cls: object = None,
    ) -> None:
        if isinstance(master, SparkConf):
            raise TypeError("The first argument is the master. Write SparkContext(conf=conf).")
        if gateway is not None or jsc is not None:
            raise unsupported("A gateway or jsc", "Leave those arguments out.")
        super().__init__()
        given = {"spark.master": master, "spark.app.name": appName, "spark.home": sparkHome}
        self._conf = SparkConf().setAll(conf.getAll() if conf else [])
        self._conf.setAll((key, value) for key, value in given.items() if value)
        self._conf.setAll(settings.overrides.items())
        self._conf.setIfMissing("spark.master", "local[*]").setIfMissing("spark.app.name", "job")
        self.master = str(self._conf.get("spark.master"))
        self.appName = str(self._conf.get("spark.app.name"))
        self.sparkHome = self._conf.get("spark.home")
        self.pythonExec = sys.executable
        self.pythonVer = f"{sys.version_info.major}.{sys.version_info.minor}"
        self.environment = {**settings.worker_environment(self._conf), **(environment or {})}
        self._start_time = round(time.time() * 1000)
        self._conf.set("spark.app.id", self.applicationId)
        self._shuffle_partitions = settings.count_setting(self._conf, "spark.default.parallelism")
        self._checkpoint_folder: str | None = None
        self._explained = set() if settings.flag_setting(self._conf, "dstreams.explain") else None
        # What to tell a user whose program ends with no error and with work left undone.
        self._remark_at_exit: Callable[[], str | None] = lambda: None
        # What must end before the workers do, such as a running StreamingContext. If it cannot
        # yet, it returns True, and stops this context later.
        self._before_stop: list[Callable[[], bool]] = []
        self._undo_settings = contextlib.ExitStack()
        with self._lock:
            self._start_workers()
            SparkContext._active = SparkContext._active_spark_context = self
        atexit.register(self._stop_at_exit)
        signals.exit_at_sigterm()
        try:
            self._apply_settings(pyFiles or ())
        except BaseException:
            self.stop()
            raise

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
        lift = settings.choice_setting(conf, "dstreams.lift", "true", "false", "always")
        speculates = master.is_cluster and settings.flag_setting(conf, "spark.speculation")
        timeout = settings.seconds_setting(conf, "dstreams.worker.timeout", _FROZEN_SECONDS)
        long_seconds = settings.seconds_setting(conf, "dstreams.task.warnAfter", LONG_TASK_SECONDS)
        stop_seconds = settings.seconds_setting(conf, stop_limit.SETTING, _STOP_SECONDS)
        self._s3_options = hadoop_settings.s3_options(conf)
        root = local_path((conf.get("spark.local.dir") or tempfile.gettempdir()).split(",")[0])
        os.makedirs(root, exist_ok=True)
        self._scratch, self._scratch_lock = scratch.create(root)
        files = SparkFiles._root = os.path.join(self._scratch, "files")
        os.mkdir(files)
        variables = {
            **hadoop_settings.s3_variables(self._s3_options),
            **self.environment,
            ROOT_VARIABLE: files,
        }
        try:
            backend, self._cluster = master.start(self._scratch, memory, variables, timeout)
        except BaseException:
            SparkFiles._root = None
            self._remove_scratch()
            raise
        self._workers = max(len(backend.initial_workers), master.workers or 1)
        self._tracker = StatusTracker(self._workers)
        attempts = attempts or _DEFAULT_ATTEMPTS
        self._driver = Driver(backend, attempts, apply_updates, lift, speculates, long_seconds)
        self._stop_limit = stop_limit.StopLimit(
            stop_seconds,
            lambda: bool(self._before_stop),
            lambda: self._driver.tasks_done,
            self._abandon,
        )
        signals.at_sigterm.append(self._stop_limit.begin)

    def _remove_scratch(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)
        os.close(self._scratch_lock)

    def _apply_settings(self, modules: Iterable[str]) -> None:
        if self._s3_options:
            self._undo_settings.enter_context(hadoop_settings.s3_configured(self._s3_options))
        if level := self._conf.get("spark.log.level"):
            self.setLogLevel(level)
        if folder := self._conf.get("spark.checkpoint.dir"):
            self.setCheckpointDir(folder)
        for path in settings.list_setting(self._conf, "spark.files"):
            self.addFile(path)
        for path in settings.list_setting(self._conf, "spark.archives"):
            self.addArchive(path)
        for path in (*modules, *settings.list_setting(self._conf, "spark.submit.pyFiles")):
            self.addPyFile(path)

    @classmethod
    def getOrCreate(cls, conf: SparkConf | None = None) -> "SparkContext":
        with cls._lock:
            return SparkContext._active or cls(conf=conf)

    def stop(self) -> None:
        """Let a running batch commit, then end the workers and remove the scratch folder."""
        is_put_off = False
        try:
            # Each removes itself once it has ended, so that a second caller waits as well.
            if SparkContext._active is self:
                is_put_off = any(end() for end in list(self._before_stop))
        finally:
            if not is_put_off:
                self._stop_at_once()

    def _stop_at_once(self) -> None:
        with self._lock:
            if SparkContext._active is self:
                SparkContext._active = SparkContext._active_spark_context = SparkFiles._root = None
                this_thread.properties = {}
                self._driver.stop()
                close_all()
                self._undo_settings.close()
                self._remove_scratch()
                signals.at_sigterm.remove(self._stop_limit.begin)
                self._stop_limit.close()
                self._forget_modules()
                signals.restore_sigterm()
                atexit.unregister(self._stop_at_exit)

    def _abandon(self) -> None:
        """The process is about to exit, and the batch in flight must get no further."""
        self._driver.abandon()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _stop_at_exit(self) -> None:
        if not hasattr(sys, "last_value") and (remark := self._remark_at_exit()):
            logging.getLogger("dstreams").warning(remark)
        if self._before_stop and signals.is_repeated_interrupt(getattr(sys, "last_value", None)):
            stop_limit.exit_without_batch(128 + signal.SIGINT, self._abandon)
        self.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<SparkContext master={self.master} appName={self.appName}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("the SparkContext exists only on the driver")

    @property
    def startTime(self) -> int:
        """Milliseconds since the epoch."""
        return self._start_time

    @property
    def applicationId(self) -> str:
        return f"local-{self._start_time}"

    def getConf(self) -> SparkConf:
        """A copy of the settings."""
        return SparkConf(loadDefaults=False).setAll(self._conf.getAll())

    @classmethod
    def setSystemProperty(cls, key: str, value: str) -> None:
        """A key that starts with `spark.` becomes a default of later contexts."""
        settings.system_properties[key] = str(value)

    @classmethod
    def getSystemProperty(cls, key: str) -> str | None:
        return settings.system_properties.get(key)

    def sparkUser(self) -> str:
        import getpass

        return os.environ.get("SPARK_USER") or getpass.getuser()

    def setLogLevel(self, logLevel: str) -> None:
        """Set the level of the `dstreams` logger."""
        if logLevel.upper() not in _LOG_LEVELS:
            raise ValueError(f"{logLevel!r} is no log level. Use one of {', '.join(_LOG_LEVELS)}.")
        logging.getLogger("dstreams").setLevel(_LOG_LEVELS[logLevel.upper()])

    def setCheckpointDir(self, dirName: str) -> None:
        """Choose where `RDD.checkpoint` stores records: in a new private folder inside this one."""
        root = local_path(dirName)
        os.makedirs(root, exist_ok=True)
        self._check_nodes(SharedFolder(root, "The checkpoint folder"))
        self._checkpoint_folder = tempfile.mkdtemp(prefix="rdds-", dir=root)

    def getCheckpointDir(self) -> str | None:
        return self._checkpoint_folder

    def broadcast(self, value: Any) -> Broadcast:
        """Share a read-only value, as it is now, with the workers. Tasks read its `value`."""
        broadcast = Broadcast(self._driver.packer.pack(value, calling_site()))
        broadcast.value = value
        return broadcast

    def accumulator(self, value: Any, accum_param: AccumulatorParam | None = None) -> Accumulator:
        return new_accumulator(value, accum_param)
