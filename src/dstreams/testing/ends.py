"""Finds a job's inputs and outputs by what a test calls them."""

import os
import re
from collections.abc import Sequence

from dstreams.streaming.graph import Input, StreamNode
from dstreams.streaming.saving import SinkOutput

# A name, a word of the description, the method that made it, or a position from 0.
Which = str | int | None

# Begins the name of a stream that the set-up returned, whose operator may have the same name.
RETURNED = "returned "


def description(end: StreamNode) -> str:
    if isinstance(end, Input):
        return end.source.description
    return end.sink.description if isinstance(end, SinkOutput) else ""


class Ends:
    """The inputs, or the outputs, in the order in which the job defined them."""

    def __init__(self, what: str, nodes: Sequence[StreamNode]) -> None:
        self.nodes = nodes
        self._what = what
        self._descriptions = list(map(description, nodes))

    def matching(self, which: Which) -> list[int]:
        indexes = range(len(self.nodes))
        if not isinstance(which, str):
            return [index for index in indexes if which in (None, index)]
        named = [i for i in indexes if self.nodes[i].name in (which, RETURNED + which)]
        return named or [index for index in indexes if which in self._words(index)]

    def find(self, which: Which) -> int:
        if len(found := self.matching(which)) == 1:
            return found[0]
        problem = f"{'several' if found else 'no'} {self._what}s"
        problem += "" if which is None else f" called {which!r}"
        raise LookupError(f"The job has {problem}. Give a name or a number:\n{self}")

    def key(self, index: int) -> str:
        """The same for an end after the job is edited around it."""
        keys = [
            end.name or f"{end.site.operator} {text}"
            for end, text in zip(self.nodes, self._descriptions, strict=True)
        ]
        return f"{keys[index]} {keys[:index].count(keys[index])}"

    def _words(self, index: int) -> list[str]:
        text = self._descriptions[index]
        if os.path.isabs(text):
            # The rest of the path is most often that of the working folder.
            parts = text.split(os.sep)
            words = [*os.path.relpath(text).split(os.sep), *parts[-1:]]
            words += (os.sep.join(parts[start:]) for start in range(len(parts)))
        elif isinstance(self.nodes[index], Input) and text.startswith("['"):
            # Redis streams, whose names may hold any sign, and share a word such as "app:".
            words = [text, *re.findall(r"'([^']*)'", text.rpartition(" in ")[0])]
        else:
            words = [text, *re.findall(r"[\w.-]+", text.partition(" in ")[0])]
        return [self.nodes[index].site.operator, *words]

    def __str__(self) -> str:
        ends = enumerate(zip(self.nodes, self._descriptions, strict=True))
        return "\n".join(
            f"  {index}: {f'{end.name!r}, ' if end.name else ''}{end.site} {text}".rstrip()
            for index, (end, text) in ends
        )
