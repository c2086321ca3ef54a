"""Runs the steps of a task: lifted where that pays, and otherwise in the plain loop."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from dstreams.lifting.backends.polars.batching import Batcher
from dstreams.lifting.frontend.captures import Found, signature
from dstreams.lifting.options import Lifting
from dstreams.pipeline import loops
from dstreams.pipeline.loops import Chunks, Link, Runner, Stretch
from dstreams.pipeline.packed import Packed
from dstreams.pipeline.steps import Combiner
from dstreams.storage.lines import TextBlock

if TYPE_CHECKING:
    from dstreams.lifting.policy import Plan

# A task reads this many records before it is worth reading its functions.
_OPENING_RECORDS = 2048
_PIECE_RECORDS = 512
_MOST_KEYS = 256
_MOST_VARIANTS = 8

# Functions with the same code may differ in what they capture, so each key has several plans.
_plans: OrderedDict[Any, list["Plan"]] = OrderedDict()


class LiftingRunner(Runner):
    def __init__(self, lifting: Lifting) -> None:
        self.lifting = lifting

    def rows(self, chunks: Chunks, links: Sequence[Link]) -> Iterator[Any]:
        return _Run(self.lifting, links, None, None, None).over(chunks)

    def combine(
        self,
        chunks: Chunks,
        links: Sequence[Link],
        table: dict[Any, Any],
        is_full: Callable[[], bool] | None,
        packed: list[Packed] | None,
    ) -> Iterator[None]:
        return _Run(self.lifting, links, table, is_full, packed).over(chunks)


class _Run:
    def __init__(
        self,
        lifting: Lifting,
        links: Sequence[Link],
        table: dict[Any, Any] | None,
        is_full: Callable[[], bool] | None,
        packed: list[Packed] | None,
    ) -> None:
        self._links, self._table, self._is_full, self._packed = links, table, is_full, packed
        self._steps = [link.step for link in links]
        self._lifting = lifting
        self._cut = loops.brief if is_full else loops.whole

    def over(self, chunks: Chunks) -> Iterator[Any]:
        return chain.from_iterable(self._phases(iter(chunks)))

    def _plain(self, start: int, stretches: Iterable[Stretch]) -> Iterator[Any]:
        """The steps from `start` on, with the user's own functions."""
        if self._table is None:
            return loops.rows(stretches, self._links[start:])
        return loops.combine(stretches, self._links[start:], self._table, self._is_full)

    def _phases(self, chunks: Iterator[Iterable[Any]]) -> Iterator[Iterator[Any]]:
        # Code upstream may set up what the functions refer to, up to its first record.
        if not (first := _first_with_records(chunks)):
            return
        chunks = chain(first, chunks)
        key = tuple((type(step), *map(signature, _functions(step))) for step in self._steps)
        bound = self._known_plan(key)
        if bound is None and not self._lifting.is_forced:
            rest: list[Iterable[Any]] = []
            yield self._plain(0, self._cut(_opening(chunks, rest)))
            if not rest:
                return
            chunks = chain(rest, chunks)
        plan, slots = bound or self._new_plan(key)
        tally = partial(loops.tally, self._links)
        if self._table is not None and plan.suits_polars(self._lifting):
            batcher = Batcher(plan, slots, tally, self._table, self._packed)
            chunks = batcher.leftovers(chunks, self._lifting)
        pays = self._lifting.is_forced or (plan.gain > 0 and plan.loop_patience.takes_chance())
        if plan.translation.steps and pays:
            stretches = self._cut(map(_as_bytes, chunks) if plan.takes_bytes else chunks)
            yield self._inlined(plan, slots, stretches)
            yield self._plain(0, map(_as_text, stretches))
        else:
            yield self._plain(0, self._cut(chunks))

    def _inlined(
        self, plan: "Plan", slots: Sequence[Found], stretches: Iterator[Stretch]
    ) -> Iterator[Any]:
        """Stops taking stretches once too many records have fallen back."""
        count, links = plan.translation.steps, self._links
        is_whole = count == len(links)
        gave_up = False

        def fall_back(start: int, stretch: Stretch) -> Iterator[Any]:
            plan.has_fallen_back = True
            stretch = stretch if start else _as_text(stretch)
            if is_whole:
                return self._plain(start, [stretch])
            return loops.rows([stretch], links[start:count])

        def run(stretches: Iterable[Stretch]) -> Iterator[Any]:
            loop = plan.loop(links[0].rejects is not None)
            tally, table = partial(loops.tally, links), {} if self._table is None else self._table
            return loop(stretches, fall_back, slots, tally, table, self._is_full or bool, give_up)

        def give_up() -> None:
            nonlocal gave_up
            gave_up = True
            plan.loop_patience.note(False)

        def until_given_up() -> Iterator[Stretch]:
            for stretch in stretches:
                yield stretch
                if gave_up:
                    return
            plan.loop_patience.note(True)

        if is_whole:
            return run(until_given_up())
        return self._plain(count, loops.through(run, until_given_up()))

    def _known_plan(self, key: Any) -> tuple["Plan", list[Found]] | None:
        for plan in _plans.get(key, ()):
            if (slots := plan.translation.captures.bind(self._steps)) is not None:
                _plans.move_to_end(key)
                return plan, slots
        return None

    def _new_plan(self, key: Any) -> tuple["Plan", list[Found]]:
        from dstreams.lifting.policy import Plan

        plan = Plan(self._steps)
        _plans[key] = [plan, *_plans.pop(key, ())][:_MOST_VARIANTS]
        if len(_plans) > _MOST_KEYS:
            _plans.popitem(last=False)
        slots = plan.translation.captures.bind(self._steps)
        assert slots is not None
        return plan, slots


def _as_bytes(chunk: Iterable[Any]) -> Iterable[Any]:
    if isinstance(chunk, TextBlock):
        chunk.gives_bytes = True
    return chunk


def _as_text(stretch: Stretch) -> Stretch:
    chunk, remaining, records = stretch
    if isinstance(chunk, TextBlock) and chunk.gives_bytes:
        return chunk, remaining, (line[:-1].decode() for line in records)
    return stretch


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
