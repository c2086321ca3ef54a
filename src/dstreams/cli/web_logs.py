"""Made-up web server logs for the demo. The addresses are from ranges kept for documentation."""

import itertools
import random
import threading
import time
from pathlib import Path

BLOCKED = {"203.0.113.7": "scraper", "203.0.113.99": "spam"}

_PAGES = ["/", "/docs", "/pricing", "/blog", "/docs/state", "/download", "/about", "/docs/frames"]
_VISITORS = 3000
_NEW_VISITORS_PER_FILE = 40
_LINES_PER_FILE = 5000
_SECONDS_PER_FILE = 0.25
# The last two minutes: enough for the job to have read them, however busy the machine.
_FILES_KEPT = 480


def write_logs(folder: Path, stopping: threading.Event) -> None:
    """Add a file every so often. Visitors come and go, and pages rise and fall."""
    pages = list(_PAGES)
    for number in itertools.count():
        if number % 12 == 0:
            pages.insert(0, pages.pop(random.randrange(len(pages))))
        first = number * _NEW_VISITORS_PER_FILE
        visitors = [
            f"2001:db8::{n >> 16:x}:{n & 0xFFFF:x}" for n in range(first, first + _VISITORS)
        ]
        addresses = random.choices([*visitors, *list(BLOCKED) * 30], k=_LINES_PER_FILE)
        weights = [1 / rank for rank in range(1, len(pages) + 1)]
        hits = zip(addresses, random.choices(pages, weights, k=_LINES_PER_FILE), strict=True)
        now = time.strftime("%d/%b/%Y:%H:%M:%S %z")
        lines = (f'{ip} - - [{now}] "GET {page} HTTP/1.1" 200 512\n' for ip, page in hits)
        (folder / f"access-{number:08}.log").write_text("".join(lines))
        (folder / f"access-{number - _FILES_KEPT:08}.log").unlink(missing_ok=True)
        if stopping.wait(_SECONDS_PER_FILE):
            return
