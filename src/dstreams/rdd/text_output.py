"""Saving an RDD as text."""

import os
import secrets
import shutil
from functools import partial

from dstreams.engine.operators import Apply
from dstreams.pipeline.flow import Flow, Portion
from dstreams.pipeline.loops import Chunks
from dstreams.pipeline.sites import calling_site
from dstreams.rdd.actions import Actions
from dstreams.storage.durable import sync
from dstreams.storage.paths import local_path


class TextOutput(Actions):
    def saveAsTextFile(self, path: str) -> None:
        """Write a new folder with one file for each partition. It appears whole or not at all."""
        folder = local_path(path)
        if os.path.lexists(folder):
            raise FileExistsError(f"{folder} already exists. Remove it, or save somewhere else.")
        parent, name = os.path.split(folder)
        draft = os.path.join(parent, f".{name}.{secrets.token_hex(4)}")
        os.makedirs(draft)
        try:
            self._then(Apply(partial(_write_part, draft), calling_site())).collect()
            open(os.path.join(draft, "_SUCCESS"), "wb").close()
            sync(draft)
            os.rename(draft, folder)
            sync(parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _write_part(folder: str, index: int, flow: Flow) -> Chunks:
    with open(os.path.join(folder, f"part-{index:05}"), "wb") as file:
        for rows in flow.portions(Portion(count=1024)):
            lines = [r if isinstance(r, bytes) else str(r).encode(errors="replace") for r in rows]
            file.write(b"\n".join([*lines, b""]))
        file.flush()
        os.fsync(file.fileno())
    return []
