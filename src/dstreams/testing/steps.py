"""The steps of a commit, and crashes between them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import get_args

from dstreams.streaming.events import ALL_STEPS, Step, StepBegan, StepEnded

STEPS: tuple[str, ...] = get_args(Step)

Observer = Callable[[str], object]


class Crash(Exception):
    """Ends a job in the middle of a batch. Its checkpoint stays as it is at that moment."""


def observe_steps(
    before: Observer = lambda step: None, after: Observer = lambda step: None
) -> contextlib.ExitStack:
    """Call these around each step of any job in this process, until the result is closed."""

    def began(event: StepBegan) -> None:
        before(event.step)

    def ended(event: StepEnded) -> None:
        after(event.step)

    undo = contextlib.ExitStack()
    ALL_STEPS.subscribe(StepBegan, began)
    undo.callback(ALL_STEPS.unsubscribe, StepBegan, began)
    ALL_STEPS.subscribe(StepEnded, ended)
    undo.callback(ALL_STEPS.unsubscribe, StepEnded, ended)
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
