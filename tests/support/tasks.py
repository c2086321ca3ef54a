"""Tasks for code that is tested without a worker."""

import itertools

from dstreams.engine.task import Task, WorkerSettings
from dstreams.engine.warm_blocks import WarmBlocks

_numbers = itertools.count()


def new_task(folder, memory_limit=512 << 20):
    settings = WorkerSettings(str(folder), memory_limit, own_process=False)
    return Task(f"0000abcd-{next(_numbers)}", 0, 0, 1, 0, {}, settings, {}, WarmBlocks(0))
