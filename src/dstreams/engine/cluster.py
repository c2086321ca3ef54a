"""What a backend with several machines offers, besides running tasks."""

import contextlib
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

from dstreams.errors import ClusterError
from dstreams.storage.paths import file_sizes
from dstreams.storage.remote_files import DurableStore

# Runs on a node, and says what is wrong there, if anything.
Probe = Callable[[], str | None]


class Requirement(Protocol):
    """Something that a node must be able to reach."""

    @property
    def concerns_drivers_node(self) -> bool: ...

    def probing(self) -> contextlib.AbstractContextManager[Probe]:
        """On the driver. The probe is pickled."""

    def refusal(self, node: str, problem: str) -> ClusterError: ...


@runtime_checkable
class StoredFolder(Protocol):
    """A requirement whose folder each node that meets it copies to a store. It is pickled."""

    folder: str

    def open_store(self) -> DurableStore:
        """On the node."""


class Cluster(Protocol):
    """Any thread may call."""

    def ship(self, path: str) -> None:
        """Give every node a copy of a file or folder that is in the scratch folder."""

    def check(self, requirement: Requirement) -> None:
        """Raise the requirement's refusal unless every node meets it now."""

    def requiring(self, requirement: Requirement) -> contextlib.AbstractContextManager[None]:
        """Check, and until the block ends use no new node that fails the check."""


@dataclass
class SharedFolder:
    """Every node must see the driver's folder at this path, and not merely one of that name."""

    path: str
    # Begins the refusal, and ends it.
    role: str
    fix: str = "Mount it at the same path on every node."
    concerns_drivers_node = False

    @contextlib.contextmanager
    def probing(self) -> Iterator[Probe]:
        folder = self.path
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        marker = os.path.join(folder, f".dstreams-probe-{secrets.token_hex(8)}")
        try:
            open(marker, "xb").close()
        except OSError:  # Input may be read-only.
            names = (os.path.join(folder, name) for name in os.listdir(folder))
            yield partial(_look_for, max(filter(os.path.exists, names), default=folder))
            return
        try:
            yield partial(_look_for, marker)
        finally:
            os.unlink(marker)

    def refusal(self, node: str, problem: str) -> ClusterError:
        return ClusterError(f"{self.role} {self.path} is not shared with node {node}. {self.fix}")


@dataclass
class PresentFiles:
    """Input that does not change, so that a copy on each node will do."""

    patterns: Sequence[str]
    concerns_drivers_node = False

    @contextlib.contextmanager
    def probing(self) -> Iterator[Probe]:
        yield partial(_look_for, *(path for p in self.patterns for path, _ in file_sizes(p)[-1:]))

    def refusal(self, node: str, problem: str) -> ClusterError:
        return ClusterError(
            f"The input {problem} on node {node}. Mount it at the same path on every node, or "
            "read it from a URL such as s3://."
        )


def _look_for(*paths: str) -> str | None:
    return next((f"{path} does not exist" for path in paths if not os.path.exists(path)), None)
