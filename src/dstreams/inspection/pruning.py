"""Removes the runs of a checkpoint that no restart would resume."""

import re
from typing import NamedTuple

from dstreams.checkpoint.store import CheckpointStore
from dstreams.inspection.reading import last_commit, runs_in

# The records, the files of task attempts, and the logs of sources.
_OURS = re.compile(r"manifest|plan|[0-9a-f]{8}-\d+\.\d+|source\.\w+-\d+\..+")


class Inventory(NamedTuple):
    """What is in the folder of a run."""

    run: str
    own: list[str]
    size: int
    # Paths that dstreams did not make. An empty one means that the run itself is no folder.
    foreign: list[str]


def inventory(store: CheckpointStore, run: str) -> Inventory:
    own, foreign, total = [], [], 0
    for path, file, size in store.contents(run):
        if _OURS.fullmatch(file):
            own.append(path)
            total += size
        else:
            foreign.append(path)
    return Inventory(run, sorted(own), total, sorted(foreign))


def superseded(store: CheckpointStore, keep: int = 0) -> list[Inventory]:
    """The runs before the one that a restart resumes, but for the last `keep` of them.

    A driver only ever resumes that run or starts a later one, so none of these can come to life.
    """
    live = last_commit(store).run
    runs = runs_in(store)
    found = (inventory(store, run) for run in runs[: runs.index(live)])
    old = [one for one in found if one.own or not one.foreign]
    return old[: max(0, len(old) - keep)]


def remove(store: CheckpointStore, old: Inventory) -> None:
    store.delete(old.run, old.own)
