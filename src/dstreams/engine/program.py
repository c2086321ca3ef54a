"""Cuts the program of one task out of the lineage graph."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dstreams.engine.lineage import Code, Node, Outputs
from dstreams.engine.operators import FillCache, ReadCached, ReadFilled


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
    # Like `home`, but only if that worker is idle: it may still have a cache unpickled.
    favourite: int | None = None
    may_have_effects: bool = False


def plan_task(root: Node, index: int) -> Program | None:
    """The program for one partition, or None if a stage that it reads is incomplete."""
    program = Program()
    fillers: dict[tuple[int, int], FillCache] = {}
    # Partitions still to plan, and instructions that follow once their inputs are planned.
    pending: list[Instruction | tuple[Node, int]] = [(root, index)]
    while pending:
        item = pending.pop()
        if isinstance(item, Instruction):
            program.instructions.append(item)
            continue
        node, index = item
        if (cache := node.cache) is not None:
            program.touched[cache] = cache.generation
            if index in cache.values:
                program.favourite = index if program.favourite is None else program.favourite
                pending.append(Instruction(ReadCached(cache.values[index]), node.id, index, 0))
                continue
            if filler := fillers.get((cache.id, index)):
                filler.is_read_again = True
                pending.append(Instruction(ReadFilled(cache.id), node.id, index, 0))
                continue
            program.fills[cache.id, index] = cache
            fillers[cache.id, index] = FillCache(cache.id)
            pending.append(Instruction(fillers[cache.id, index], node.id, index, 1))
        recipe = node.recipe
        for stage in recipe.stages:
            if not stage.is_complete:
                return None
            program.touched[stage] = stage.generation
        program.may_have_effects |= recipe.may_have_effects
        if program.home is None:
            program.home = recipe.home(index)
        needs = recipe.needs(index)
        if (code := recipe.operator(index)) is not None:
            pending.append(Instruction(code, node.id, index, len(needs)))
        pending += reversed(needs)
    return program
