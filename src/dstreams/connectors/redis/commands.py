"""Turns records into Redis commands."""

import math
from collections.abc import Iterator
from decimal import MAX_PREC, Decimal, localcontext
from itertools import chain, islice, repeat
from typing import Any

from dstreams.connectors.files.encoders import in_lists, with_names
from dstreams.connectors.stores.cells import INT64, as_texts, plain, unfit
from dstreams.connectors.stores.keyed import Text, as_fields, spelled_fields
from dstreams.connectors.stores.tables import as_tables, has_names

# The name, the key, and then the arguments. Only MSET has more keys. The script adds two commands
# to those of Redis: INCRBYDECIMAL and HINCRBYDECIMAL.
Command = tuple[Text, ...]

# Lua passes fewer than 8,000 arguments to a call.
MOST_FIELDS = 3000
_KEYS_PER_MSET = 1024
_MOST_DIGITS = 1000


def keys_of(command: Command) -> Command:
    return command[1::2] if command[0] == "MSET" else command[1:2]


def prefixed(prefix: str, keys: list[Text]) -> list[Text]:
    if not prefix:
        return keys
    return [prefix + key if isinstance(key, str) else prefix.encode() + key for key in keys]


def with_expiry(commands: list[Command], milliseconds: str) -> list[Command]:
    return [
        one
        for command in commands
        for one in (command, *(("PEXPIRE", key, milliseconds) for key in keys_of(command)))
    ]


def sets(keys: list[Text], values: list[Any]) -> list[Command]:
    latest = dict(zip(keys, as_texts(values), strict=True))
    gone = (
        [key for key, value in latest.items() if value is None] if None in latest.values() else []
    )
    for key in gone:
        del latest[key]
    return [*_in_pieces(("MSET",), latest, _KEYS_PER_MSET), *(("DEL", key) for key in gone)]


def hashes(keys: list[Text], values: list[Any]) -> list[Command]:
    commands: list[Command] = []
    for key, value, fields in zip(keys, values, spelled_fields(as_fields(values)), strict=True):
        if value is None:
            commands.append(("DEL", key))
        elif 0 < len(fields) <= 2 * MOST_FIELDS and None not in fields:
            commands.append(("HSET", key, *fields))
        else:
            named = list(zip(fields[::2], fields[1::2], strict=True))
            present = {name: text for name, text in named if text is not None}
            commands += _in_pieces(("HSET", key), present, MOST_FIELDS)
            commands += (("HDEL", key, name) for name, text in named if text is None)
    return commands


def increments(keys: list[Text], values: list[Any]) -> list[Command]:
    """One command for each counter, which is a key or a field of one."""
    counters: list[Any] = list(zip(keys))
    if not set(map(type, values)) <= {int, float}:
        counters, values = _counters(keys, values)
    totals: dict[Any, Any] = dict.fromkeys(counters, 0)
    try:
        with localcontext(prec=MAX_PREC):
            for counter, amount in zip(counters, values, strict=True):
                totals[counter] += amount
    except TypeError:
        raise unfit(amount, "one counter cannot take both floats and decimals") from None
    commands: list[Command] = []
    for counter, total in totals.items():
        name = "INCRBY" if len(counter) == 1 else "HINCRBY"
        if type(total) is int and total in INT64:
            commands.append((name, *counter, str(total)))
        elif type(total) is float and math.isfinite(total):
            commands.append((f"{name}FLOAT", *counter, str(total)))
        elif type(total) is Decimal:
            commands.append((f"{name}DECIMAL", *counter, f"{total:f}"))
        else:
            raise unfit(total, "Redis adds only finite floats, and integers of 64 bits")
    return commands


def entries(
    records: Iterator[Any],
    are_frames: bool,
    columns: tuple[str, ...],
    stream: str,
    max_length: int | None,
) -> Iterator[list[Command]]:
    head = ("XADD", stream, *(("MAXLEN", "~", str(max_length)) if max_length else ()), "*")
    for chunk in _fields_of_entries(records, are_frames, columns):
        yield [
            head + (one if 0 < len(one) <= 2 * MOST_FIELDS and None not in one else _present(one))
            for one in chunk
        ]


def _fields_of_entries(
    records: Iterator[Any], are_frames: bool, columns: tuple[str, ...]
) -> Iterator[Iterator[tuple[Any, ...]]]:
    if not (columns or are_frames):
        yield from (spelled_fields(as_fields(chunk)) for chunk in in_lists(records))
        return
    for table in as_tables(records, are_frames, columns):
        parts = ((repeat(n), as_texts(table.column(i))) for i, n in enumerate(table.names))
        yield zip(*chain.from_iterable(parts), strict=False)


def _present(fields: tuple[Any, ...]) -> Command:
    named = list(zip(fields[::2], fields[1::2], strict=True))
    present = [pair for pair in named if pair[1] is not None]
    if not 0 < len(present) <= MOST_FIELDS:
        raise unfit(dict(named), f"an entry needs 1 to {MOST_FIELDS:,} fields that are not null")
    return tuple(chain.from_iterable(present))


def _counters(keys: list[Text], values: list[Any]) -> tuple[list[Any], list[Any]]:
    counters, amounts = [], []
    for key, value in zip(keys, values, strict=True):
        parts: Any = [((key,), value)]
        if has_names(value):
            fields = with_names(value, None)
            if None in fields:
                raise unfit(None, "a field's name cannot be null")
            parts = zip(zip(repeat(key), as_texts(list(fields))), fields.values(), strict=True)
        for counter, amount in parts:
            if type(amount := plain(amount)) in (int, float, Decimal):
                if type(amount) is Decimal:
                    _check_decimal(amount)
                counters.append(counter)
                amounts.append(amount)
            elif amount is not None:
                raise unfit(amount, "mode='increment' adds numbers")
    return counters, amounts


def _check_decimal(amount: Decimal) -> None:
    if not (amount.is_finite() and abs(amount.adjusted()) < _MOST_DIGITS):
        raise unfit(amount, f"a decimal must be finite, with an exponent under {_MOST_DIGITS:,}")


def _in_pieces(head: Command, pairs: dict[Any, Any], most: int) -> Iterator[Command]:
    items = chain.from_iterable(pairs.items())
    return (head + piece for piece in iter(lambda: tuple(islice(items, 2 * most)), ()))
