"""Makes users' text, places in their code, errors and quantities fit to be shown."""

import functools
import os
import traceback

from dstreams.monitoring.records import Fault
from dstreams.redaction import redact
from dstreams.sites import Site
from dstreams.streaming.events import Activity

_MOST_REPORT = 4000
_MOST_FRAMES = 20


def shown(text: str, most: int = 500) -> str:
    """The start of the text, as valid Unicode, and without what looks like a password."""
    # Cut well past the end first, since a password is known only by the @ after it.
    text = redact(text[: most + 2000])
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= most else text[:most] + "…"


@functools.lru_cache(maxsize=1024)
def place_of(site: Site) -> str:
    return shown(f"{os.path.basename(site.file)}:{site.line}")


def named(activity: Activity) -> str:
    return activity if isinstance(activity, str) else f"{activity.operator} at {place_of(activity)}"


def without_folder(site_text: str) -> str:
    """`named`, for a site that is text already."""
    operator, at, path = site_text.partition(" at ")
    return shown(operator + at + os.path.basename(path))


def fault_of(error: BaseException) -> Fault:
    """It has no lines of source, which may spell out a password."""
    frames = [
        f"  {os.path.basename(frame.f_code.co_filename)}:{line} in {frame.f_code.co_name}\n"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    message = traceback.format_exception_only(error)
    lines = [shown(line, _MOST_REPORT // 4).rstrip() + "\n" for line in message]
    if frames:
        lines += ["\nCalls, the latest last:\n", *frames[-_MOST_FRAMES:]]
    if error.__cause__:
        lines += ["\nCaused by ", *traceback.format_exception_only(error.__cause__)]
    return Fault(shown(message[0].strip(), 300), shown("".join(lines).rstrip(), _MOST_REPORT))


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.0f} ms"
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"
