"""What a streaming job needs from every node of a cluster."""

import contextlib
from collections.abc import Iterator, Sequence

from dstreams.checkpoint.run import Run
from dstreams.engine.cluster import Requirement, SharedFolder
from dstreams.rdd.context import SparkContext
from dstreams.streaming.graph import Input, StreamNode
from dstreams.streaming.saving import SinkOutput


@contextlib.contextmanager
def nodes_prepared(context: SparkContext, run: Run, nodes: Sequence[StreamNode]) -> Iterator[None]:
    """Refuse a job that some node cannot serve. Until the block ends, leave out such new nodes."""
    with contextlib.ExitStack() as stack:
        if context.runtime.cluster:
            for need in _needs(run, nodes):
                stack.enter_context(context.runtime.cluster.requiring(need))
            if context.runtime.checkpoint_folder == context.runtime.scratch:
                # `rdd.checkpoint()` cuts the lineage, so its records must outlive their node.
                context.runtime.checkpoint_folder = run.folder
                stack.callback(
                    setattr, context.runtime, "checkpoint_folder", context.runtime.scratch
                )
        yield


def _needs(run: Run, nodes: Sequence[StreamNode]) -> Iterator[Requirement]:
    if run.durable or any(t.kind and not isinstance(t, Input) for t in nodes):
        yield run.need()
    for node in nodes:
        if isinstance(node, Input) and node.source.folder:
            yield SharedFolder(node.source.folder, "The input folder")
        elif isinstance(node, SinkOutput) and node.folder:
            yield SharedFolder(node.folder, "The output folder")
