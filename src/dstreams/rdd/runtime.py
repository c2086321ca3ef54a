"""What a program runs on: its settings, scratch folder, workers and driver."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence

from dstreams.backends import scratch
from dstreams.engine.cluster import Requirement
from dstreams.engine.driver import Driver
from dstreams.engine.explanation import explain
from dstreams.engine.lineage import Stage
from dstreams.engine.outages import retry_outages
from dstreams.rdd import signals
from dstreams.rdd.accumulators import apply_updates
from dstreams.rdd.job_properties import JOB_GROUP, this_thread
from dstreams.rdd.master import Master
from dstreams.rdd.spark_files import ROOT_VARIABLE
from dstreams.rdd.status import StatusTracker
from dstreams.rdd.stop_limit import StopLimit
from dstreams.settings import Settings
from dstreams.storage.paths import local_path


class Runtime:
    """The engine's side of a `SparkContext`."""

    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        settings.check()
        self.settings = settings
        # Where `RDD.checkpoint` stores records.
        self.checkpoint_folder: str | None = None
        # Under `dstreams explain`, the plans that have been printed.
        self.explained: set[str] | None = set() if settings.explain else None
        # The address of the dashboard, while a query serves one.
        self.ui_url: str | None = None
        # What to tell a user whose program ends with no error and with work left undone.
        self.remark_at_exit: Callable[[], str | None] = lambda: None
        # What must end before the workers do, such as a running query. If it cannot yet, it
        # returns True, and stops the context later.
        self.before_stop: list[Callable[[], bool]] = []
        self.on_close: set[Callable[[], object]] = set()
        master = Master.parse(settings.master)
        attempts = master.max_attempts or settings.max_attempts
        speculates = master.is_cluster and settings.speculates
        root = local_path((*settings.local_folders, tempfile.gettempdir())[0])
        os.makedirs(root, exist_ok=True)
        self.scratch, self._scratch_lock = scratch.create(root)
        os.mkdir(self.files_folder)
        variables = {**environment, ROOT_VARIABLE: self.files_folder}
        try:
            backend, self.cluster = master.start(
                self.scratch, settings.worker_memory, variables, settings.worker_timeout
            )
        except BaseException:
            self._remove_scratch()
            raise
        self.workers = max(len(backend.initial_workers), master.workers or 1)
        self.tracker = StatusTracker(self.workers)
        self.driver = Driver(
            backend, attempts, apply_updates, settings.lift, speculates, settings.long_task
        )
        self._stop_limit = StopLimit(
            settings.stop_timeout,
            lambda: bool(self.before_stop),
            lambda: self.driver.tasks_done,
            self.abandon,
        )
        signals.at_sigterm.append(self._stop_limit.begin)

    @property
    def files_folder(self) -> str:
        """Holds the files that the program adds."""
        return os.path.join(self.scratch, "files")

    @property
    def parallelism(self) -> int:
        return self.settings.parallelism or self.workers

    def complete(self, stages: Sequence[Stage]) -> None:
        """Run one job."""
        properties = this_thread.properties
        if self.explained is not None:
            plan = explain(self.driver, [stage.node for stage in stages if stage.node])
            if plan not in self.explained:
                self.explained.add(plan)
                print(plan, end="\n\n")
        with self.tracker.tracking(stages, properties.get(JOB_GROUP)):
            retry_outages(lambda: self.driver.complete(stages, properties))

    def check_nodes(self, requirement: Requirement) -> None:
        if self.cluster:
            self.cluster.check(requirement)

    def close(self) -> None:
        this_thread.properties = {}
        self.driver.stop()
        for close in self.on_close:
            close()
        self._remove_scratch()
        signals.at_sigterm.remove(self._stop_limit.begin)
        self._stop_limit.close()

    def abandon(self) -> None:
        """The process is about to exit, and the batch in flight must get no further."""
        self.driver.abandon()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _remove_scratch(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        os.close(self._scratch_lock)
