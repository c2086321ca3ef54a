"""Where in the user's program an operator was defined, for errors and debug strings."""

import os
import reprlib
import sys
import traceback
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from types import CodeType
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
_programs = {os.path.join(PACKAGE_FOLDER, "cli", "demo.py")}

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 160


class Site(NamedTuple):
    operator: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.operator} at {self.file}:{self.line}"

    def blame(self, error: BaseException, *record: Any) -> None:
        """Note on an error that this operator raised it, unless one upstream already has."""
        if not any(note.startswith("Raised by ") for note in getattr(error, "__notes__", ())):
            detail = f", on the record {_SHORT.repr(record[0])[:300]}" if record else ""
            error.add_note(f"Raised by {self}{detail}")


# The site of the innermost `on_behalf_of` that is running.
_acting_for: ContextVar[Site] = ContextVar("acting_for")


def count_as_program(file: str) -> None:
    """Treat a file of this package as a user's program, so that sites point into it."""
    _programs.add(file)


def calling_site() -> Site:
    """The call by which the user's code entered dstreams."""
    frame = sys._getframe(1)
    while caller := frame.f_back:
        if caller.f_code is on_behalf_of.__code__:
            return _acting_for.get()
        if not (file := caller.f_code.co_filename).startswith(PACKAGE_FOLDER) or file in _programs:
            return Site(frame.f_code.co_name, file, caller.f_lineno)
        frame = caller
    return Site(frame.f_code.co_name, "?", 0)


def on_behalf_of(site: Site, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function of dstreams so that the operators it defines belong to `site`."""
    token = _acting_for.set(site)
    try:
        return function(*arguments)
    finally:
        _acting_for.reset(token)


def blame_by_frames(error: BaseException, suspects: Sequence[tuple[Any, Site]]) -> None:
    """Blame the site of the innermost of these functions that the error passed through."""
    sites: dict[CodeType, Site] = {}
    pending = list(suspects)
    while pending:
        function, site = pending.pop()
        code = getattr(function, "__code__", function)
        if isinstance(function, partial):
            pending += ((part, site) for part in (function.func, *function.args))
        elif isinstance(code, CodeType):
            sites[code] = site
            pending += ((constant, site) for constant in code.co_consts)
    if isinstance(error.__cause__, StopIteration):
        error = error.__cause__
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_code in sites:
            sites[frame.f_code].blame(error)
