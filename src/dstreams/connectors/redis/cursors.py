"""A place in one stream, which notices entries that were removed before they were read.

A trim leaves no trace in a range of ids. But the server counts the entries that were ever added,
and a cursor counts those that it has passed.
"""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from dstreams.connectors.redis.client import RedisServer
from dstreams.errors import InputError
from dstreams.streaming.source import Amount

if TYPE_CHECKING:
    import redis

_BEGINNING = "0-0"
_PAGE_ENTRIES, _PAGE_BYTES = 4000, 4 << 20
_FIRST_PAGE_ENTRIES = 16

# Measures a page on the server, so that its entries travel only to a worker.
_SURVEY = """
if redis.call('EXISTS', KEYS[1]) == 0 then return {0, 0, '0-0', '0-0', 0, 0, '0-0'} end
local kind = redis.call('TYPE', KEYS[1]).ok
if kind ~= 'stream' then
    return redis.error_reply('WRONGTYPE ' .. KEYS[1] .. ' is a ' .. kind .. ', not a stream.')
end
local reply, info = redis.call('XINFO', 'STREAM', KEYS[1]), {}
for index = 1, #reply, 2 do info[reply[index]] = reply[index + 1] end
local page = redis.call('XRANGE', KEYS[1], '(' .. ARGV[1], ARGV[2], 'COUNT', ARGV[3]) or {}
local size = 0
for _, entry in ipairs(page) do
    size = size + #entry[1] + #table.concat(entry[2])
end
return {
    info['entries-added'], info['length'], info['recorded-first-entry-id'],
    info['last-generated-id'], #page, size, #page > 0 and page[#page][1] or ARGV[1],
}
"""

_log = logging.getLogger("dstreams")


class Page(NamedTuple):
    stream: str
    after: str
    last: str
    entries: int
    size: int


class _Survey(NamedTuple):
    """A stream at one moment, and a page of it."""

    added: int
    length: int
    oldest: str
    newest: str
    entries: int
    size: int
    last: str


class Cursor:
    def __init__(self, server: RedisServer, stream: str, skips_lost: bool) -> None:
        self._server, self.stream, self._skips_lost = server, stream, skips_lost
        self.last = _BEGINNING
        # How many entries were ever added up to `last`. None before the first look.
        self.passed: int | None = None
        self._end: _Survey | None = None
        self._entry_size: int | None = None
        self.is_at_end = False
        # How many entries were ever added, at the last look or up to the end of a drain.
        self._added = 0

    @property
    def backlog(self) -> Amount:
        entries = max(0, self._added - (self.passed or 0))
        return Amount(entries * (self._entry_size or 0), entries)

    def move_to_end(self) -> None:
        survey = self._survey(0)
        self.last, self.passed = survey.newest, survey.added

    def stop_at_present_end(self) -> None:
        self._end = self._survey(0)

    def advance(self, limit: Amount) -> Iterator[Page]:
        """Move past the pages that fit the limit."""
        size, count = limit
        self.is_at_end = False
        while size > 0 and count != 0:
            fitting = _FIRST_PAGE_ENTRIES
            if self._entry_size:
                fitting = min(size, _PAGE_BYTES) // self._entry_size + 1
            wanted = min(fitting, _PAGE_ENTRIES, count or fitting)
            survey = self._survey(wanted)
            if self._has_restarted(survey):
                continue
            page = Page(self.stream, self.last, survey.last, survey.entries, survey.size)
            self._pass(survey, is_at_end=survey.entries < wanted)
            self.is_at_end = page.entries < wanted or self.last == survey.newest
            if page.entries:
                self._entry_size = page.size // page.entries
                size, count = size - page.size, count and count - page.entries
                yield page
            if page.entries < wanted:
                return

    def _has_restarted(self, survey: _Survey) -> bool:
        if self.passed is None:
            self.passed = survey.added - survey.length
        elif _order(survey.newest) < _order(self.last) or self._removed_ahead(survey) < 0:
            report_loss(
                f"The stream {self.stream!r} was deleted, or the server has lost entries, since "
                f"the job read up to {self.last}.",
                self._skips_lost,
            )
            # What is left at or before `last` has been read.
            self.last = min(self.last, survey.newest, key=_order)
            self.passed = survey.added - (survey.length if self.last != survey.newest else 0)
            return True
        return False

    def _removed_ahead(self, survey: _Survey) -> int:
        """A trim takes the oldest entries, so it has not passed `last` while one as old stays."""
        if survey.length and _order(survey.oldest) <= _order(self.last):
            return 0
        return survey.added - survey.length - (self.passed or 0)

    def _pass(self, survey: _Survey, is_at_end: bool) -> None:
        passed = (self.passed or 0) + survey.entries
        lost, last, end = self._removed_ahead(survey), survey.last, self._end or survey
        if is_at_end and _order(end.newest) >= _order(last):
            lost, last = end.added - passed, end.newest
        if lost > 0:
            report_loss(
                f"The stream {self.stream!r} has lost {lost:,} of its entries after {self.last} to "
                "a trim or a delete, before the job read them.",
                self._skips_lost,
            )
        self.last, self.passed, self._added = last, passed + lost, end.added

    def _survey(self, count: int) -> _Survey:
        end = self._end.newest if self._end else "+"

        def ask(client: "redis.Redis") -> Any:
            return client.eval_ro(_SURVEY, 1, self.stream, self.last, end, str(count))

        reply = self._server.call(ask)
        return _Survey._make(item.decode() if isinstance(item, bytes) else item for item in reply)


def report_loss(what: str, skips_lost: bool) -> None:
    if not skips_lost:
        raise InputError(f"{what} To go on with what is left, give the stream skipLost=True.")
    _log.warning("%s The job goes on with what is left.", what)


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))
