"""Chooses a job's observers. Those that it does not need are never imported."""

import sys
from collections.abc import Sequence

from dstreams.monitoring.listening import Listening, is_terminal
from dstreams.monitoring.logbook import Logbook
from dstreams.rdd.context import SparkContext
from dstreams.streaming.events import Observer, Observers
from dstreams.streaming.graph import StreamNode


def observers_of(
    context: SparkContext, templates: Sequence[StreamNode], is_draining: bool, may_resume: bool
) -> tuple[Observer, str | None]:
    """Also the address of the dashboard, if it is on."""
    observers: list[Observer] = [Logbook(context.appName, templates[0].graph.interval, is_draining)]
    url = None
    settings = context.runtime.settings
    if listening := Listening.of(settings):
        from dstreams.monitoring.recorder import Recorder

        recorder = Recorder(context, templates, is_draining, listening)
        observers.append(recorder)
        url = recorder.url
    if settings.progress and (is_draining or may_resume) and is_terminal(sys.stderr):
        from dstreams.monitoring.terminal import Terminal

        observers.append(Terminal(context.appName, is_draining, may_resume))
    return Observers(observers), url
