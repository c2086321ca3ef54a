"""Variables that tasks add to and the driver reads."""

import copy
import itertools
import weakref
from typing import Any, Generic, Self

from dstreams.engine.task import current_task
from dstreams.rdd.typevars import T
from dstreams.storage.pickles import loads


class AccumulatorParam(Generic[T]):
    """Says how values of some type accumulate."""

    def zero(self, value: T) -> T:
        """The neutral value that has the shape of `value`."""
        raise NotImplementedError

    def addInPlace(self, value1: T, value2: T) -> T:
        """The sum of the two. It may be `value1`, changed."""
        raise NotImplementedError


class AddingAccumulatorParam(AccumulatorParam):
    def __init__(self, zero_value: Any) -> None:
        self.zero_value = zero_value

    def zero(self, value: Any) -> Any:
        return self.zero_value

    def addInPlace(self, value1: Any, value2: Any) -> Any:
        value1 += value2
        return value1


class Accumulator(Generic[T]):
    """Made by `SparkContext.accumulator`. A partition of a stage counts once, even if rerun."""

    def __init__(self, aid: int, value: T, accum_param: AccumulatorParam[T]) -> None:
        self.aid = aid
        self.accum_param = accum_param
        self._value = value

    @property
    def value(self) -> T:
        return self._value

    @value.setter
    def value(self, value: T) -> None:
        self._value = value

    def add(self, term: Any) -> None:
        # A pickled `accumulator.add` keeps this very function, even where a subclass has its own.
        self._add(term)

    def _add(self, term: Any) -> None:
        self._value = self.accum_param.addInPlace(self._value, term)

    def __iadd__(self, term: Any) -> Self:
        self.add(term)
        return self

    def __str__(self) -> str:
        return str(self._value)

    def __repr__(self) -> str:
        return f"Accumulator<id={self.aid}, value={self._value}>"

    def __reduce__(self) -> tuple[Any, ...]:
        kind = _AddingInTask if type(self.accum_param) is AddingAccumulatorParam else _InTask
        return kind, (self.aid, self.accum_param.zero(self._value), self.accum_param)


class _InTask(Accumulator):
    """Adds to the running task's subtotal, also when it is kept in a broadcast between tasks."""

    @property
    def value(self) -> Any:
        raise RuntimeError("A task cannot read an accumulator. Read it on the driver.")

    @value.setter
    def value(self, value: Any) -> None:
        raise RuntimeError("A task cannot set an accumulator. Use add().")

    def __init__(self, aid: int, value: Any, accum_param: AccumulatorParam) -> None:
        super().__init__(aid, value, accum_param)
        # A thread that the task starts has no current task.
        self._first_task = current_task.get()

    def add(self, term: Any) -> None:
        totals = (current_task.get() or self._first_task).accumulators  # type: ignore[union-attr]
        aid = self.aid
        total = totals[aid] if aid in totals else copy.deepcopy(self._value)
        totals[aid] = self.accum_param.addInPlace(total, term)

    _add = add


class _AddingInTask(_InTask):
    """For numbers, which are often added once for each record."""

    def add(self, term: Any) -> None:
        try:
            _running_task().accumulators[self.aid] += term  # type: ignore[union-attr]
        except (KeyError, AttributeError):  # The task's first term, or a thread of its own.
            _InTask.add(self, term)

    _add = add


_running_task = current_task.get
_ids = itertools.count()
_on_driver: weakref.WeakValueDictionary[int, Accumulator] = weakref.WeakValueDictionary()


def new_accumulator(value: Any, param: AccumulatorParam | None) -> Accumulator:
    if param is None:
        kind = next((kind for kind in (int, float, complex) if isinstance(value, kind)), None)
        if kind is None:
            raise TypeError(f"Give an AccumulatorParam that adds {type(value).__name__} values.")
        param = AddingAccumulatorParam(kind())
    accumulator = Accumulator(next(_ids), value, param)
    _on_driver[accumulator.aid] = accumulator
    return accumulator


def apply_updates(updates: bytes) -> None:
    for aid, term in loads(updates).items():
        if accumulator := _on_driver.get(aid):
            accumulator.add(term)
