"""Keeping an RDD's records, and showing its lineage."""

import os
from typing import Self

from dstreams.engine.explanation import explain
from dstreams.engine.lineage import Node, Outputs, Stage
from dstreams.engine.operators import Store
from dstreams.engine.recipes import Stored
from dstreams.rdd import primitives
from dstreams.rdd.base import Base
from dstreams.rdd.file_inputs import GivenFiles
from dstreams.rdd.storage_level import StorageLevel

_MAX_INDENT = 40


class Persistence(Base):
    _level = StorageLevel.NONE
    _checkpoint: Stage | None = None

    @property
    def is_cached(self) -> bool:
        return self.node.cache is not None

    @property
    def is_checkpointed(self) -> bool:
        return self._checkpoint is not None

    def cache(self) -> Self:
        """Keep each partition once it is computed. A lost one is computed again."""
        return self.persist()

    def persist(self, storageLevel: StorageLevel = StorageLevel.MEMORY_ONLY) -> Self:
        node = primitives.frozen(self)
        node.cache = node.cache or Outputs(node.count)
        self._level = storageLevel
        return self

    def unpersist(self, blocking: bool = False) -> Self:
        self.node.cache = None
        self._level = StorageLevel.NONE
        return self

    def cleanShuffleDependencies(self, blocking: bool = False) -> None:
        """Nothing to do: shuffle files go as soon as no RDD refers to them."""

    def getStorageLevel(self) -> StorageLevel:
        return self._level

    def checkpoint(self) -> None:
        """At the next action, store the records in the checkpoint folder and cut the lineage."""
        root = self.ctx.getCheckpointDir()
        if root is None:
            raise ValueError("Call sc.setCheckpointDir(folder) first, or use localCheckpoint().")
        self._store(Store(root, durable=True))

    def localCheckpoint(self) -> None:
        """Like `checkpoint`, with the records in the scratch folder."""
        self._store(Store())

    def isCheckpointed(self) -> bool:
        return self._checkpoint is not None and self._checkpoint.is_complete

    def isLocallyCheckpointed(self) -> bool:
        return self._checkpoint is not None and self._checkpoint.folder is None

    def getCheckpointFile(self) -> str | None:
        """The folder that holds the records, once they are stored."""
        return self._checkpoint.folder if self._checkpoint and self.isCheckpointed() else None

    def toDebugString(self) -> bytes:
        """The lineage, newest step first. `+-` marks a shuffle or a stored stage."""
        lines = []
        shown: set[Node] = set()
        pending = [(self.node, 0, True)]
        while pending:
            node, depth, starts_stage = pending.pop()
            margin = "   " * min(depth, _MAX_INDENT)
            if starts_stage:
                margin = f"{margin[:-2]}{'+-' if depth else ''}({node.count})"
            else:
                margin += " | "
            lines.append(f"{margin} [{node.id}] {_describe(node, node in shown)}")
            if node not in shown:
                shown.add(node)
                lines += (f"{'   ' * min(depth, _MAX_INDENT)} |  {line}" for line in _files(node))
                wide = [(s.node, depth + 1, True) for s in node.recipe.stages if s.node]
                narrow = [(parent, depth, False) for parent in node.recipe.parents]
                pending += reversed(narrow + wide)
        return "\n".join(lines).encode(errors="surrogateescape")

    def explain(self) -> None:
        """Print the stages, which of their steps are lifted, and why each other is not."""
        print(explain(self.ctx.runtime.driver, [self.node]))

    def _store(self, sink: Store) -> Stage:
        if self._checkpoint is None:
            self._checkpoint = self._stored_stage(sink, seal_when_complete=True)
        return self._checkpoint

    def _stored_stage(self, sink: Store, seal_when_complete: bool) -> Stage:
        """Make this RDD, and all that derive from it, read from a stage that computes it."""
        node = primitives.frozen(self)
        origin = Node(node.recipe, node.site, node.partitioner)
        origin.cache = node.cache
        stage = Stage(origin, sink, None, sink.folder, seal_when_complete)
        node.cache = node.cache and Outputs(node.count)
        node.recipe = Stored(stage)
        return stage


def _files(node: Node) -> list[str]:
    """The files of a batch, in the lines in which scripts look for them under Spark."""
    if not isinstance(node.recipe, GivenFiles):
        return []
    place = f"RDD[{node.id}] at textFileStream at <unknown>:0 []"
    return [f"Union{place}", *(f"{url} NewHadoop{place}" for url in node.recipe.urls)]


def _describe(node: Node, is_repeat: bool) -> str:
    operator, file, line = node.site
    notes = ["see above"] if is_repeat else []
    if node.cache is not None:
        notes.append(f"cached {len(node.cache.values)} of {node.count}")
    if any(stage.node is None for stage in node.recipe.stages):
        notes.append("stored, lineage cut")
    remarks = f" ({'; '.join(notes)})" if notes else ""
    return f"{operator} at {os.path.basename(file)}:{line}{remarks}"
