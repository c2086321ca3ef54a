"""Time zones by Java's names, and moving microseconds between instants and wall clocks."""

from __future__ import annotations

import datetime as dt
import re
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

from dstreams.sql.kernels.calendar import CYCLE_DAYS, DAY, SECOND
from dstreams.sql.kernels.series import patched, where

# A region's name, or a fixed offset in seconds.
Zone = str | int

_SHORT_NAMES = {
    "ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo", "AST": "America/Anchorage", "BET": "America/Sao_Paulo",
    "BST": "Asia/Dhaka", "CAT": "Africa/Harare", "CNT": "America/St_Johns",
    "CST": "America/Chicago", "CTT": "Asia/Shanghai", "EAT": "Africa/Addis_Ababa",
    "ECT": "Europe/Paris", "IET": "America/Indiana/Indianapolis", "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo", "MIT": "Pacific/Apia", "NET": "Asia/Yerevan", "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi", "PNT": "America/Phoenix", "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles", "SST": "Pacific/Guadalcanal", "VST": "Asia/Ho_Chi_Minh",
    "EST": "-05:00", "MST": "-07:00", "HST": "-10:00",
}  # fmt: skip
_OFFSET = re.compile(
    r"(?:UTC|GMT|UT)?([+-])(?:(\d\d?)|(\d\d)(\d\d)(\d\d)?|(\d\d?):(\d\d?)|(\d\d?):(\d\d):(\d\d))",
    re.ASCII,
)
_EPOCH = dt.datetime(1970, 1, 1)
_LAST = 2**63 - DAY
_CYCLE = CYCLE_DAYS * DAY
# From 1970 to 2096. Polars knows no summer time after 2099.
_QUICK = (0, 4_000_000_000 * SECOND)

_regions = cache(available_timezones)


@lru_cache(1024)
def zone_named(name: str) -> Zone | None:
    name = _SHORT_NAMES.get(name, name)
    if name in ("Z", "UTC", "GMT", "UT", "Etc/UTC", "Etc/GMT"):
        return 0
    if offset := _OFFSET.fullmatch(name):
        hours, minutes, seconds = [*(int(part) for part in offset.groups()[1:] if part), 0, 0][:3]
        size = hours * 3600 + minutes * 60 + seconds
        if minutes > 59 or seconds > 59 or size > 18 * 3600:
            return None
        return -size if offset[1] == "-" else size
    return name if name in _regions() else None


def offset_at(micros: int, zone: Zone, *, is_wall: bool) -> int:
    """In microseconds. A wall time in a gap or an overlap takes the offset before the change."""
    if isinstance(zone, int):
        return zone * SECOND
    # Rules repeat with the calendar, so a far year stands in for one that Python cannot hold.
    if not -4 * _CYCLE <= micros < 3 * _CYCLE:
        micros = micros % _CYCLE + (2 if micros > 0 else -4) * _CYCLE
    moment, rules = _EPOCH + dt.timedelta(microseconds=micros), ZoneInfo(zone)
    local = moment.replace(tzinfo=rules)
    offset = (local if is_wall else rules.fromutc(local)).utcoffset()
    assert offset is not None
    return offset // dt.timedelta(microseconds=1)


def to_wall(instants: pl.Series, zone: Zone) -> pl.Series:
    instants = instants.to_physical()
    if zone and not instants.is_between(-_LAST, _LAST).all():
        raise NotImplementedError("dstreams has time zones only up to 292,000 years from 1970.")
    if isinstance(zone, int):
        return instants + zone * SECOND if zone else instants
    is_quick = instants.is_between(*_QUICK)
    local = where(is_quick, instants).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    offsets = local.dt.replace_time_zone(None).to_physical() - instants
    exact = patched(offsets, ~is_quick, lambda at: offset_at(at, zone, is_wall=False), instants)
    return instants + exact


def from_wall(walls: pl.Series, zone: Zone, near: pl.Series | None = None) -> pl.Series:
    """A time that the clock shows twice is the first, or the one with the offset of `near`."""
    walls = walls.to_physical()
    if isinstance(zone, int):
        return walls - zone * SECOND if zone else walls
    local = where(walls.is_between(*_QUICK), walls).cast(pl.Datetime("us"))
    placed = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    offsets = walls - placed.to_physical()
    is_doubtful = offsets.is_null() & walls.is_not_null()
    first = walls - patched(
        offsets, is_doubtful, lambda at: offset_at(at, zone, is_wall=True), walls
    )
    if near is None:
        return first
    kept = walls - (to_wall(near, zone) - near.to_physical())
    return where(to_wall(kept, zone) == walls, kept, first)
