"""The keys and fields of Python records, and how they reach the rules that take whole records."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from itertools import compress
from typing import Any

from dstreams.errors import TimestampError
from dstreams.pipeline.flow import Columns, Flow
from dstreams.pipeline.sites import Site
from dstreams.state.event_time.records import Arrivals, Match

By = str | Sequence[str] | Callable[[Any], Any]


def itself(value: Any) -> Any:
    return value


def field(name: str, record: Any) -> Any:
    if type(record) is dict or isinstance(record, Mapping):
        return record[name]
    if type(record) in (str, bytes, tuple, list):
        raise TypeError(
            f"A {type(record).__name__} has no field {name!r}. Map each record to a dict first, "
            "or give a function of the record in place of the name."
        )
    return getattr(record, name)


def time_field(name: str, record: Any) -> Any:
    try:
        return record[name] if type(record) is dict else field(name, record)
    except (KeyError, AttributeError):
        raise TimestampError(f"The event time is missing: there is no field {name!r}.") from None


def whole(record: Any) -> Any:
    """A key that is equal for equal records, also for those that hold dicts and lists."""
    if isinstance(record, Mapping):
        return frozenset((name, whole(value)) for name, value in record.items())
    if isinstance(record, list | tuple):
        return tuple(map(whole, record))
    if is_dataclass(record) and not isinstance(record, Hashable):
        return tuple([whole(getattr(record, one.name)) for one in fields(record) if one.compare])
    return frozenset(record) if isinstance(record, set) else record


class Key:
    """Some fields of a record, or what a function gives for it, which is named "key"."""

    def __init__(self, by: By) -> None:
        is_many = isinstance(by, Iterable) and not isinstance(by, str)
        self.names: list[Any] = ["key"] if callable(by) else list(by) if is_many else [by]
        if not all(isinstance(name, str) for name in self.names):
            raise TypeError(f"A key is the names of fields, or one function. It cannot be {by!r}.")
        self.are_fields = not callable(by)
        if callable(by):
            self._get = by
        elif len(self.names) == 1:
            self._get = partial(field, self.names[0])
        else:
            self._get = partial(_fields, self.names)

    def of(self, record: Any) -> Any:
        key = self._get(record)
        hash(key)  # Here, a key that cannot be grouped is one bad record.
        return key

    def columns(self, keys: Sequence[Any]) -> dict[str, Sequence[Any]]:
        if len(self.names) == 1:
            return {self.names[0]: keys}
        return {name: [key[i] for key in keys] for i, name in enumerate(self.names)}


def _fields(names: Sequence[str], record: Any) -> tuple[Any, ...]:
    return tuple([field(name, record) for name in names])


class RowRecords:
    """Records arrive as (key, (time, record)), and leave as (time, record)."""

    layout = "rows"

    def __init__(self, site: Site) -> None:
        self._site = site

    def receive(self, flow: Flow) -> Iterator[Arrivals]:
        for pairs in flow.columns(self._site):
            yield Arrivals(pairs.keys, [time for time, _ in pairs.values], pairs.values)

    def only(self, arrivals: Arrivals, is_kept: Sequence[bool]) -> Iterable[Any]:
        return list(compress(arrivals.records, is_kept))

    def values(self, arrivals: Arrivals) -> Sequence[Any]:
        return [record for _, record in arrivals.records]

    def joined(self, right: Any, matches: Sequence[Match]) -> Iterable[Any]:
        return Columns([m[1] for m in matches], [(key, (a, b)) for key, _, a, b in matches])
