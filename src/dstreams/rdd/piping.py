"""Passing partitions through another program."""

import os
import shlex
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Self

from dstreams.engine.task import current_task
from dstreams.rdd.estimates import Estimates


class Piping(Estimates):
    def pipe(
        self, command: str, env: Mapping[str, str] | None = None, checkCode: bool = False
    ) -> Self:
        """The lines that a command prints, given a partition's records as lines. No shell runs."""
        words = shlex.split(command) if isinstance(command, str) else []
        if not words:
            raise ValueError(f"pipe needs a command such as 'sort -u', and was given {command!r}.")
        return self.mapPartitions(partial(_through, words, dict(env or {}), checkCode))


def _through(
    words: list[str], environment: dict[str, str], check: bool, rows: Iterator[Any]
) -> Iterator[str]:
    import subprocess
    import tempfile

    task = current_task.get()
    assert task is not None
    # A file rather than a pipe: no feeding thread, so errors upstream surface as usual.
    with tempfile.TemporaryFile(dir=task.settings.scratch) as feed:
        feed.writelines(str(row).rstrip("\n").encode() + b"\n" for row in rows)
        feed.seek(0)
        try:
            process = subprocess.Popen(
                words, stdin=feed, stdout=subprocess.PIPE, env={**os.environ, **environment}
            )
        except OSError as error:
            message = f"pipe cannot run {words[0]}: {error.strerror}. Check its path and mode."
            raise type(error)(message) from None
    assert process.stdout is not None
    with process:
        try:
            for line in process.stdout:
                yield line.removesuffix(b"\n").decode(errors="replace")
            status = process.wait()
        finally:
            # A reader such as `take` may stop early.
            process.kill()
    if check and status:
        raise RuntimeError(f"{shlex.join(words)} ended with status {status}. See its error output.")
