"""Cuts the program of one task out of the lineage graph."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dstreams.engine.lineage import Code, Node, Outputs, Stage
from dstreams.engine.operators import FillCache, ReadBlocks


class Instruction(NamedTuple):
    """Take `inputs` flows off the stack, and push partition `partition` as `code` makes it."""

    code: Code
    node: int
    partition: int
    inputs: int


@dataclass
class Program:
    instructions: list[Instruction] = field(default_factory=list)
    # The generation of each stage and cache that the task reads or fills.
    touched: dict[Outputs, int] = field(default_factory=dict)
    fills: dict[tuple[int, int], Outputs] = field(default_factory=dict)
    home: int | None = None


def plan_task(root: Node, index: int) -> Program | None:
    """The program for one partition, or None if a stage that it reads is incomplete."""
    program = Program()
    # Each node comes before its inputs here, last input first, and the list is then reversed.
    backwards = program.instructions
    pending = [(root, index)]
    while pending:
        node, index = pending.pop()
        if (cache := node.cache) is not None:
            program.touched[cache] = cache.generation
            if index in cache.values:
                backwards.append(Instruction(ReadBlocks(cache.values[index]), node.id, index, 0))
                continue
            program.fills[cache.id, index] = cache
            backwards.append(Instruction(FillCache(cache.id), node.id, index, 1))
        recipe = node.recipe
        stage: Stage
        for stage in recipe.stages:
            if not stage.is_complete:
                return None
            program.touched[stage] = stage.generation
        if program.home is None:
            program.home = recipe.home(index)
        needs = recipe.needs(index)
        if (code := recipe.operator(index)) is not None:
            backwards.append(Instruction(code, node.id, index, len(needs)))
        pending += needs
    backwards.reverse()
    return program
