"""A progress bar on the terminal, for work that turns out to be long."""

import sys
import threading
import time
from typing import TYPE_CHECKING

from dstreams.monitoring.listening import is_terminal
from dstreams.monitoring.words import duration

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_UNSHOWN = 1.0
_SECONDS_PER_FRAME = 0.2


class ProgressBar:
    """Set `title`, `remark` and `share` at any time. It leaves nothing on the screen."""

    def __init__(self, title: str) -> None:
        self.title, self.remark = title, ""
        # How much is done, from 0 to 1, if that is known.
        self.share: float | None = None
        self._started_at = time.monotonic()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._draw, name="dstreams-progress", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _draw(self) -> None:
        if self._closing.wait(_SECONDS_UNSHOWN):
            return
        with _display() as display:
            # A second Ctrl-C exits at once, and would leave it hidden.
            display.console.show_cursor()
            task = display.add_task("", total=None, remark="", visible=False)
            while True:
                title = "".join(c if c.isprintable() else "?" for c in self.title)
                total, done = (None, 0.0) if self.share is None else (1, self.share)
                display.update(task, description=title, total=total, completed=done)
                display.update(task, remark=self._remarks(), visible=True, refresh=True)
                if self._closing.wait(_SECONDS_PER_FRAME):
                    return

    def _remarks(self) -> str:
        seconds = time.monotonic() - self._started_at
        clock = duration(round(seconds))
        if self.share:
            clock = f"{duration(max(1, round(seconds * (1 / self.share - 1))))} left"
        return ", ".join(filter(None, [self.remark, clock]))


def _display() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    return Progress(
        TextColumn("{task.description}", style="bold", markup=False),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TextColumn("{task.fields[remark]}", markup=False),
        # What the job prints passes through this console, to appear above the bar as it is.
        console=Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True),
        redirect_stdout=is_terminal(sys.stdout),
        auto_refresh=False,
        transient=True,
    )
