"""Starts the backend that a master names."""

import re
from typing import NamedTuple

from dstreams.backends.inline import InlineBackend
from dstreams.backends.processes import ProcessBackend, available_cores
from dstreams.engine.cluster import Cluster
from dstreams.engine.driver import Backend
from dstreams.engine.task import WorkerSettings
from dstreams.extras import require

_LOCAL = re.compile(r"local(?:\[\s*(\*|[1-9]\d*)\s*(?:,\s*([1-9]\d*)\s*)?\])?")
_RAY = re.compile(r"ray(?:\[\s*(?:\*|([1-9]\d*))\s*\])?")
_MAX_WORKERS = 1024


class Master(NamedTuple):
    # None for the inline backend, and on a cluster for as many as it has CPUs.
    workers: int | None
    max_attempts: int | None = None
    is_cluster: bool = False

    @classmethod
    def parse(cls, text: str) -> "Master":
        if ray := _RAY.fullmatch(text.strip()):
            require("ray", "ray", "The master ray")
            return cls(int(ray[1]) if ray[1] else None, is_cluster=True)
        if text == "inline":
            return cls(None)
        match = _LOCAL.fullmatch(text.strip())
        if not match:
            raise ValueError(
                f"dstreams cannot run on the master {text!r}. Use local[*] for every core, "
                "local[N] for N workers, ray for a cluster, or inline for a debugger. To leave a "
                "script as it is, start it with: dstreams run --master 'local[*]' SCRIPT"
            )
        workers = available_cores() if match[1] == "*" else int(match[1] or 1)
        if workers > _MAX_WORKERS:
            raise ValueError(f"{text} asks for over {_MAX_WORKERS} processes. Use local[*].")
        return cls(workers, int(match[2]) if match[2] else None)

    def start(
        self, scratch: str, memory_limit: int, environment: dict[str, str], timeout: float
    ) -> tuple[Backend, Cluster | None]:
        if self.is_cluster:
            from dstreams.backends.ray.backend import RayBackend

            settings = WorkerSettings(scratch, memory_limit, own_process=True, is_cluster=True)
            backend = RayBackend(settings, environment, self.workers, timeout)
            return backend, backend
        if self.workers is None:
            return InlineBackend(scratch, memory_limit), None
        return ProcessBackend(self.workers, scratch, memory_limit, environment, timeout), None
