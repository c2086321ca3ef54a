"""Passing partitions through another program."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from io import BufferedReader
from itertools import chain, islice
from typing import Any, cast

from dstreams.engine.task import current_task


def through(
    command: str, environment: Mapping[str, str], check: bool
) -> Callable[[Iterator[Any]], Iterator[str]]:
    words = shlex.split(command) if isinstance(command, str) else []
    if not words:
        raise ValueError(f"pipe needs a command such as 'sort -u', and was given {command!r}.")
    blocks = partial(_blocks, words, dict(environment), check)
    return lambda rows: chain.from_iterable(blocks(rows))


def _blocks(
    words: list[str], environment: dict[str, str], check: bool, rows: Iterator[Any]
) -> Iterator[list[str]]:
    import subprocess
    import tempfile

    task = current_task.get()
    assert task is not None
    # A file rather than a pipe: no feeding thread, so errors upstream surface as usual.
    with tempfile.TemporaryFile(dir=task.settings.scratch) as feed:
        while lines := [str(row).rstrip("\n") for row in islice(rows, 1024)]:
            feed.write("\n".join([*lines, ""]).encode())
        feed.seek(0)
        try:
            process = subprocess.Popen(
                words, stdin=feed, stdout=subprocess.PIPE, env={**os.environ, **environment}
            )
        except OSError as error:
            message = f"pipe cannot run {words[0]}: {error.strerror}. Check its path and mode."
            raise type(error)(message) from None
    output = cast(BufferedReader, process.stdout)
    with process:
        try:
            while block := output.read1(1 << 16):
                block += b"" if block.endswith(b"\n") else output.readline()
                yield block.removesuffix(b"\n").decode(errors="replace").split("\n")
            status = process.wait()
        finally:
            # A reader such as `take` may stop early.
            process.kill()
    if check and status:
        raise RuntimeError(f"{shlex.join(words)} ended with status {status}. See its error output.")
