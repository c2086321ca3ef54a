"""The steps of a commit, and crashes between them."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from dstreams.checkpoint.run import DurableRun
from dstreams.streaming.batches import Batches
from dstreams.streaming.inputs import Inputs

_METHODS: dict[str, tuple[type, str]] = {
    "plan": (DurableRun, "log_plan"),
    "compute": (Batches, "_compute"),
    "manifest": (DurableRun, "commit"),
    "publish": (Batches, "_publish"),
    "acknowledge": (Inputs, "acknowledge"),
    "release": (Batches, "_release"),
}
STEPS = tuple(_METHODS)

Observer = Callable[[str], object]


class Crash(Exception):
    """Ends a job in the middle of a batch. Its checkpoint stays as it is at that moment."""


def observe_steps(
    before: Observer = lambda step: None, after: Observer = lambda step: None
) -> contextlib.ExitStack:
    """Call these around each step of any job in this process, until the result is closed."""

    def observed(step: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(*arguments: Any, **options: Any) -> Any:
            before(step)
            result = method(*arguments, **options)
            after(step)
            return result

        return call

    undo = contextlib.ExitStack()
    for step, (owner, name) in _METHODS.items():
        method = getattr(owner, name)
        undo.callback(setattr, owner, name, method)
        setattr(owner, name, observed(step, method))
    return undo


@contextlib.contextmanager
def crashing_after(step: str, when: Callable[[], object] = lambda: True) -> Iterator[None]:
    """The block ends at the first batch that gets through the step while `when()` is true."""
    if step not in STEPS:
        raise ValueError(f"{step!r} is no step of a commit. Use one of: {', '.join(STEPS)}.")

    def crash(done: str) -> None:
        if done == step and when():
            raise Crash

    with observe_steps(after=crash), contextlib.suppress(Crash):
        yield
