"""Runs the steps of a task: lifted where that pays, and otherwise in the plain loop."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, Any

from dstreams.lifting.backends.task_run import TaskRun
from dstreams.lifting.frontend.captures import Found, signature
from dstreams.lifting.options import Lifting
from dstreams.pipeline.chunks import Grouped, Packed
from dstreams.pipeline.loops import Chunks, Link, Runner, Stretch
from dstreams.pipeline.steps import Combiner, Step, keep_last

if TYPE_CHECKING:
    from dstreams.lifting.policy import LiftPlan

# A task reads this many records before it is worth reading its functions.
_OPENING_RECORDS = 2048
_PIECE_RECORDS = 512
_MOST_KEYS = 256
_MOST_VARIANTS = 8

# Functions with the same code may differ in what they capture, so each key has several plans.
_plans: OrderedDict[Any, list["LiftPlan"]] = OrderedDict()


class LiftingRunner(Runner):
    def __init__(self, lifting: Lifting) -> None:
        self.lifting = lifting

    def rows(self, chunks: Chunks, links: Sequence[Link]) -> Iterator[Any]:
        return chain.from_iterable(_outputs(iter(chunks), TaskRun(self.lifting, links)))

    def combine(
        self,
        chunks: Chunks,
        links: Sequence[Link],
        table: dict[Any, Any],
        is_full: Callable[[], bool] | None,
        packed: list[Packed] | None,
    ) -> Iterator[None]:
        run = TaskRun(self.lifting, links, table, is_full, packed)
        return chain.from_iterable(_outputs(iter(chunks), run))

    def grouped(self, chunks: Chunks, links: Sequence[Link]) -> Iterator[Iterable[Any]]:
        run = TaskRun(self.lifting, [*links, Link(grouping_after(links[-1].step))])
        for plan, some in _planned(iter(chunks), run):
            made = plan.grouped(some, run) if plan else some
            for is_grouped, alike in groupby(made, lambda chunk: type(chunk) is Grouped):
                if is_grouped:
                    yield from alike
                else:
                    yield self.rows(alike, links)


def grouping_after(step: Step) -> Combiner:
    """A combiner that only stores its values shows what the keys and the values are."""
    return Combiner(None, keep_last, step.site)


def plan_in_use(steps: Sequence[Any]) -> "LiftPlan | None":
    """The plan by which this worker has run the steps, if it has."""
    known = _known_plan(steps)
    return known[0] if known else None


def _outputs(chunks: Iterator[Iterable[Any]], run: TaskRun) -> Iterator[Iterator[Any]]:
    for plan, some in _planned(chunks, run):
        if plan is None:
            yield run.plain(run.cut(some))
            continue
        if start := plan.resumption([link.step for link in run.links], run.lifting):
            run.resumption = start, partial(_resumed, replace(run, links=run.links[start:]))
        yield from plan.outputs(some, run)


def _resumed(run: TaskRun, stretches: Iterator[Stretch]) -> Iterator[Any]:
    def outputs() -> Iterator[Iterator[Any]]:
        for chunk, remaining, records in stretches:
            # As in `_planned`, the steps before have their say up to their first record.
            for first in records:
                steps = [link.step for link in run.links]
                plan, run.slots = _known_plan(steps) or _new_plan(steps)
                begun = chunk, remaining, chain((first,), records)
                yield from plan.resumed(chain([begun], stretches), run)
                return

    return chain.from_iterable(outputs())


def _planned(
    chunks: Iterator[Iterable[Any]], run: TaskRun
) -> Iterator[tuple["LiftPlan | None", Chunks]]:
    """The chunks with their plan. The first ones may come without, and must be read at once."""
    # Code upstream may set up what the functions refer to, up to its first record.
    if not (first := _first_with_records(chunks)):
        return
    chunks, steps = chain(first, chunks), [link.step for link in run.links]
    bound = _known_plan(steps)
    if bound is None and not run.lifting.is_forced:
        rest: list[Iterable[Any]] = []
        yield None, _opening(chunks, rest)
        if not rest:
            return
        chunks = chain(rest, chunks)
    plan, run.slots = bound or _new_plan(steps)
    yield plan, chunks


def _key(steps: Sequence[Any]) -> Any:
    return tuple((type(step), *map(signature, _functions(step))) for step in steps)


def _known_plan(steps: Sequence[Any]) -> tuple["LiftPlan", list[Found]] | None:
    key = _key(steps)
    for plan in _plans.get(key, ()):
        if (slots := plan.translation.captures.bind(steps)) is not None:
            _plans.move_to_end(key)
            return plan, slots
    return None


def _new_plan(steps: Sequence[Any]) -> tuple["LiftPlan", list[Found]]:
    from dstreams.lifting.policy import LiftPlan

    key, plan = _key(steps), LiftPlan(steps)
    _plans[key] = [plan, *_plans.pop(key, ())][:_MOST_VARIANTS]
    if len(_plans) > _MOST_KEYS:
        _plans.popitem(last=False)
    slots = plan.translation.captures.bind(steps)
    assert slots is not None
    return plan, slots


def _functions(step: Any) -> tuple[Any, ...]:
    return (step.create, step.add) if isinstance(step, Combiner) else (step.function,)


def _first_with_records(chunks: Iterator[Iterable[Any]]) -> list[Iterable[Any]]:
    for chunk in chunks:
        if isinstance(chunk, Sized):
            if chunk:
                return [chunk]
        else:
            remaining = iter(chunk)
            for first in remaining:
                return [chain((first,), remaining)]
    return []


def _opening(chunks: Iterator[Iterable[Any]], rest: list[Iterable[Any]]) -> Chunks:
    """The first records. If more follow, the chunk that they begin with is put in `rest`."""
    left = _OPENING_RECORDS
    for chunk in chunks:
        if isinstance(chunk, Sized):
            left -= len(chunk)
            if left < 0:
                rest.append(chunk)
                return
            yield chunk
            continue
        remaining = iter(chunk)
        for first in remaining:
            left -= _PIECE_RECORDS
            if left < 0:
                rest.append(chain((first,), remaining))
                return
            yield chain((first,), islice(remaining, _PIECE_RECORDS - 1))
