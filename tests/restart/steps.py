"""The steps of a commit, for tests that need to know which one a driver is in."""

import functools

from dstreams.checkpoint.run import DurableRun
from dstreams.streaming.batches import Batches
from dstreams.streaming.inputs import Inputs

STEPS = {
    "plan": (DurableRun, "log_plan"),
    "compute": (Batches, "_compute"),
    "manifest": (DurableRun, "commit"),
    "publish": (Batches, "_publish"),
    "acknowledge": (Inputs, "acknowledge"),
    "release": (Batches, "_release"),
}


def observe_steps(before=lambda step: None, after=lambda step: None):
    """For the rest of this process, call these around each step."""

    def observed(step, method):
        @functools.wraps(method)
        def call(*arguments, **options):
            before(step)
            result = method(*arguments, **options)
            after(step)
            return result

        return call

    for step, (owner, name) in STEPS.items():
        setattr(owner, name, observed(step, getattr(owner, name)))
