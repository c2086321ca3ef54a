"""Generates one Python loop for a run of steps, so that a record costs only the user's calls.

Every loop is a generator, which turns a StopIteration from a user's function into an error.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from dstreams.pipeline.sites import Site
from dstreams.pipeline.steps import Combiner, Step

Chunks = Iterable[Iterable[Any]]
Lines = tuple[str, ...]

# Python allows 20 nested blocks in a function, and any step may open one.
MAX_STEPS = 14

_FILE_NAME = "<dstreams loop>"


def rows(chunks: Chunks, steps: Sequence[Step]) -> Iterator[Any]:
    loop = _compile((*(step.lines for step in steps), ("yield {row}",)), (), ())
    return loop(chunks, [step.site for step in steps], *(step.function for step in steps), None)


def combine(
    chunks: Chunks,
    steps: Sequence[Step],
    combiner: Combiner,
    table: dict[Any, Any],
    is_full: Callable[[], bool],
) -> Iterator[None]:
    """Fold pairs into `table`, pausing whenever `is_full` says that it must be emptied."""
    first = "value" if combiner.create is None else "create(value)"
    later = "held + value" if combiner.add is operator.add else "{f}(held, value)"
    ending = (
        "key, value = {row}",
        "held = get(key, absent)",
        f"if held is not absent: table[key] = {later}; continue",
        f"table[key] = {first}",
        "if not len(table) & 255 and is_full(): yield",
    )
    loop = _compile(
        (*(step.lines for step in steps), ending),
        ("create", "table", "get", "absent", "is_full"),
        ("if is_full(): yield",),
    )
    sites = [*(step.site for step in steps), combiner.site]
    functions = [*(step.function for step in steps), combiner.add]
    return loop(chunks, sites, *functions, combiner.create, table, table.get, object(), is_full)


@functools.lru_cache(maxsize=512)
def _compile(
    parts: tuple[Lines, ...], arguments: Lines, after_chunk: Lines
) -> Callable[..., Iterator[Any]]:
    names = ", ".join([*(f"f{number}" for number in range(len(parts))), *arguments])
    source = [f"def loop(chunks, sites, {names}):", " try:", "  for chunk in chunks:"]
    source.append("   for row0 in chunk:")
    part_at_line: dict[int, int] = {}
    depth = 4
    for number, lines in enumerate(parts):
        for line in lines:
            code = line.format(f=f"f{number}", row=f"row{number}", out=f"row{number + 1}")
            source.append(" " * depth + code)
            part_at_line[len(source)] = number
            depth += line.endswith(":")
    source += ["   " + line for line in after_chunk]
    source += [" except Exception as error:", "  blame(error, sites, locals())", "  raise"]

    def blame(error: Exception, sites: list[Site], variables: dict[str, Any]) -> None:
        assert error.__traceback__
        number = part_at_line.get(error.__traceback__.tb_lineno)
        if number is not None and number < len(sites):
            sites[number].blame(error, variables[f"row{number}"])

    scope: dict[str, Any] = {"blame": blame}
    exec(compile("\n".join(source), _FILE_NAME, "exec"), scope)
    loop: Callable[..., Iterator[Any]] = scope["loop"]
    return loop
