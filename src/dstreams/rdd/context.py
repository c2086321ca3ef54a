"""The entry point: it holds the settings, and starts and stops the workers."""

import atexit
import contextlib
import logging
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from dstreams.engine.cluster import SharedFolder
from dstreams.engine.task import current_task
from dstreams.rdd import conf as settings
from dstreams.rdd import hadoop_settings, signals, stop_limit
from dstreams.rdd.accumulators import Accumulator, AccumulatorParam, new_accumulator
from dstreams.rdd.broadcast import Broadcast
from dstreams.rdd.conf import SparkConf
from dstreams.rdd.context_files import ContextFiles
from dstreams.rdd.jvm_only import JvmOnlyContext, unsupported
from dstreams.rdd.runtime import Runtime
from dstreams.rdd.spark_files import SparkFiles
from dstreams.settings import Settings
from dstreams.sites import calling_site
from dstreams.storage.paths import local_path

# The release whose API dstreams follows. Scripts compare it to choose between calls.
SPARK_VERSION = "4.3.0"

_LOG_LEVELS = {"ALL": 1, "TRACE": 5, "OFF": logging.CRITICAL + 1, **logging.getLevelNamesMapping()}


class SparkContext(ContextFiles, JvmOnlyContext):
    """Starts worker processes, by default one for each core. A program has one at a time.

    `batchSize`, `serializer` and the profiler classes are accepted for PySpark's sake, and unused.
    """

    version = SPARK_VERSION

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
        table = Settings(self._conf.values)
        self.environment = {**table.family(Settings.WORKER_VARIABLES), **(environment or {})}
        self._start_time = round(time.time() * 1000)
        self._conf.set("spark.app.id", self.applicationId)
        self._s3_options = hadoop_settings.s3_options(self._conf)
        self._undo_settings = contextlib.ExitStack()
        with self._lock:
            self._check_is_first()
            variables = {**hadoop_settings.s3_variables(self._s3_options), **self.environment}
            self.runtime = Runtime(table, variables)
            SparkFiles._root = self.runtime.files_folder
            SparkContext._active = SparkContext._active_spark_context = self
        atexit.register(self._stop_at_exit)
        signals.exit_at_sigterm()
        try:
            self._apply_settings(pyFiles or ())
        except BaseException:
            self.stop()
            raise

    def _check_is_first(self) -> None:
        if current_task.get():
            raise RuntimeError(
                "A task cannot create a SparkContext. If a module that the task imports creates "
                "one, move that line into a function."
            )
        if SparkContext._active:
            raise ValueError(
                "A SparkContext is already running. Stop it, or use SparkContext.getOrCreate()."
            )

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
    def active(cls) -> "SparkContext | None":
        return SparkContext._active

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
                is_put_off = any(end() for end in list(self.runtime.before_stop))
        finally:
            if not is_put_off:
                self._stop_at_once()

    def _stop_at_once(self) -> None:
        with self._lock:
            if SparkContext._active is self:
                SparkContext._active = SparkContext._active_spark_context = SparkFiles._root = None
                self.runtime.close()
                self._undo_settings.close()
                self._forget_modules()
                signals.restore_sigterm()
                atexit.unregister(self._stop_at_exit)

    def _stop_at_exit(self) -> None:
        if not hasattr(sys, "last_value") and (remark := self.runtime.remark_at_exit()):
            logging.getLogger("dstreams").warning(remark)
        if self.runtime.before_stop and signals.is_repeated_interrupt(
            getattr(sys, "last_value", None)
        ):
            stop_limit.exit_without_batch(128 + signal.SIGINT, self.runtime.abandon)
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
    def uiWebUrl(self) -> str | None:
        """The address of the dashboard, while a streaming job of this context serves one."""
        return self.runtime.ui_url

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
        self.runtime.check_nodes(SharedFolder(root, "The checkpoint folder"))
        self.runtime.checkpoint_folder = tempfile.mkdtemp(prefix="rdds-", dir=root)

    def getCheckpointDir(self) -> str | None:
        return self.runtime.checkpoint_folder

    def broadcast(self, value: Any) -> Broadcast:
        """Share a read-only value, as it is now, with the workers. Tasks read its `value`."""
        broadcast = Broadcast(self.runtime.driver.packer.pack(value, calling_site()))
        broadcast.value = value
        return broadcast

    def accumulator(self, value: Any, accum_param: AccumulatorParam | None = None) -> Accumulator:
        return new_accumulator(value, accum_param)
