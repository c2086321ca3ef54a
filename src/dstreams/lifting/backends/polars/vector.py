"""Takes many records down a tree at once, dividing them at each branch.

So an operation only ever sees the records that Python would give it.
"""

import functools
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import polars as pl

from dstreams.lifting import ir, plain
from dstreams.lifting.backends.polars import kernels
from dstreams.lifting.backends.polars.columns import (
    Coded,
    Column,
    Lists,
    Pieces,
    Same,
    Tuples,
    Unfit,
    column_of,
    column_of_chunks,
    indexes,
    lists_of,
    parts_of,
    series_of,
    take,
    type_of,
    values_of,
)
from dstreams.lifting.backends.polars.folds import Folds
from dstreams.lifting.backends.polars.rows import Gathering, Part, Rows, in_order
from dstreams.lifting.backends.polars.totals import TotalsLayout
from dstreams.lifting.backends.python.expressions import function_of
from dstreams.lifting.backends.python.json_fields import JsonUses, is_only_decoded
from dstreams.lifting.frontend import captures
from dstreams.lifting.frontend.captures import Found
from dstreams.lifting.frontend.translation import Translation
from dstreams.lifting.ir import Block, Expr, Guard, Stop
from dstreams.storage.lines import TextBlock

# Python's results for a batch are all held at once, so their size is watched as they come.
_MOST_RESULT_BYTES = 64 << 20
_PART_VALUES, _SAMPLED = 256, 16

_function_of = functools.lru_cache(maxsize=1024)(function_of)


class Terms(NamedTuple):
    """What reaches the combiner, in the order that Python has."""

    layout: TotalsLayout
    frame: pl.DataFrame
    # What each part of a new key's value starts from.
    starts: list[Same | None]


class Vectorized:
    """One attempt at a batch of records. It raises unless it can do them all."""

    def __init__(
        self,
        translation: Translation,
        folds: dict[Expr, Folds],
        json: JsonUses,
        slots: Sequence[Found],
    ) -> None:
        self._translation, self._folds, self._json, self._slots = translation, folds, json, slots
        self._line_type: type = str
        self._gatherings: dict[int, Gathering] = {}
        # By each path that reaches the combiner: its folds and starts, and its keys and terms.
        self._arrivals: list[tuple[Folds, list[Same | None], Part]] = []
        self.seen: Counter[int] = Counter()

    def terms(self, chunks: list[Any]) -> Terms | None:
        """None if every record is filtered out."""
        records: pl.Series | list[Any]
        if is_only_decoded(self._translation.tree) and all(
            isinstance(c, TextBlock) for c in chunks
        ):
            records = list(chain.from_iterable(chunk.byte_lines() for chunk in chunks))
            self._line_type = bytes
        else:
            records = column_of_chunks(chunks)
        rows = Rows(len(records))
        rows.columns[ir.RECORD] = records
        self._descend(self._translation.tree, rows)
        if not self._arrivals:
            return None
        ways = {repr(([p.kind for p in f.parts], f.is_tuple, s)) for f, s, _ in self._arrivals}
        arrived = in_order([part for _, _, part in self._arrivals], rows)
        if len(ways) > 1 or not isinstance(arrived.items, Tuples):
            raise Unfit
        (folds, starts, _), (key, *terms) = self._arrivals[0], arrived.items.parts
        columns = {str(place): series_of(term, arrived.count) for place, term in enumerate(terms)}
        kinds = tuple(part.kind for part in folds.parts)
        layout = TotalsLayout(_named(key, arrived.count, columns), kinds, folds.is_tuple)
        return Terms(layout, pl.DataFrame(columns), starts)

    def _descend(self, block: Block, rows: Rows) -> None:
        for statement in block.statements:
            match statement:
                case ir.Enter(step):
                    self.seen[step] += rows.length
                case ir.Each(item=item):
                    rows = self._items(item, rows, is_last_use=True)
                    if not rows.length:
                        return
                case ir.Loop(item, _, body):
                    if (inner := self._items(item, rows)).length:
                        self._descend(body, inner)
                case ir.Own(value):
                    gathering = self._gatherings[statement.number] = Gathering(rows)
                    for element in value.args:
                        gathering.append(rows, self._value(element, rows))
                case ir.Change(owner, _, arguments):
                    self._gatherings[owner.number].append(rows, self._value(arguments[0], rows))
                    rows.columns[statement.number] = Same(None)
                case ir.CheckType(ir.Own(), Guard.ITERABLE):
                    pass
                case _:
                    self._value(statement, rows)
        match block.ending:
            case ir.Branch(condition, yes, no):
                is_true = self._truth(self._value(condition, rows), rows.length)
                count = int(is_true.sum())
                for way, mask, length in (yes, is_true, count), (no, ~is_true, rows.length - count):
                    if length:
                        find = mask.clone if length < rows.length else None
                        self._descend(way, Rows(length, rows, find))
            case ir.Combine(key, held):
                self._arrive(key, self._folds[held], rows)
            case Stop.RAISE | ir.Result():
                raise Unfit

    def _truth(self, column: Column, length: int) -> pl.Series:
        if isinstance(column, Same):
            return series_of(Same(bool(column.value)), length)
        is_true = kernels.truth(column)
        return series_of(_in_python(bool, [column], length), length) if is_true is None else is_true

    def _items(self, item: ir.Item, rows: Rows, is_last_use: bool = False) -> Rows:
        source = item.items
        if isinstance(source, ir.Own):
            column = self._gatherings[source.number].read(rows, is_last_use)
        elif isinstance(source, ir.MakeList | ir.MakeTuple):
            column = in_order([Part(rows, self._value(e, rows)) for e in source.elements], rows)
        else:
            column = self._value(source, rows)
        lists = lists_of(column, rows.length)
        inner = Rows(lists.count, rows, lists.owners, is_of_items=True)
        inner.columns[item.number] = lists.items
        return inner

    def _arrive(self, key: Expr, folds: Folds, rows: Rows) -> None:
        # The two sides of the fork reuse one another's numbers.
        first, later = (Rows(rows.length, rows) for _ in range(2))
        for checks, side in (folds.first_checks, first), (folds.later_checks, later):
            for node in checks:
                self._value(node, side)
        terms = [self._value(part.term, later) for part in folds.parts]
        for part, term in zip(folds.parts, terms, strict=True):
            if part.breaks_ties_otherwise and type_of(term) not in (int, str):
                raise Unfit
        starts = [part.start and self._value(part.start, first) for part in folds.parts]
        fixed = [start if isinstance(start, Same) else None for start in starts]
        self._arrivals.append((folds, fixed, Part(rows, Tuples((self._value(key, rows), *terms)))))

    def _value(self, node: Expr, rows: Rows) -> Column:
        match node:
            case ir.Const(value):
                return Same(value)
            case ir.Captured(slot):
                return Same(self._slots[slot].value)
            case ir.Term(value):
                return self._value(value, rows)
            case ir.Own():
                return self._gatherings[node.number].read(rows)
        column = rows.known(node.number)
        if column is None:
            assert not isinstance(node, ir.Variable)
            args = [self._value(argument, rows) for argument in node.args]
            if isinstance(node, ir.LoadJson):
                kind = self._line_type if isinstance(node.text, ir.Record) else str
                column = column_of(self._json.decoded(node, values_of(args[0], rows.length), kind))
            elif read := self._json.reader(node):
                column = column_of(read(*(values_of(arg, rows.length) for arg in args)))
            else:
                column = self._compute(node, args, rows.length)
            rows.columns[node.number] = column
        return column

    def _compute(
        self,
        node: ir.Check | ir.Unpack | ir.Unpacked | ir.Computed,
        args: list[Column],
        length: int,
    ) -> Column:
        if isinstance(node, ir.Check):
            if not self._holds(node, args):
                raise Unfit
            return Same(None)
        if isinstance(node, ir.Unpack):
            return _unpacked(args[0], node.count, length)
        if isinstance(node, ir.Unpacked):
            return self._compute(_ITEM, [args[0], Same(node.position)], length)
        if all(isinstance(arg, Same) for arg in args):
            return Same(_function_of(node)(*(values_of(arg, 1)[0] for arg in args)))
        column = kernels.compute(node, args, length)
        return _in_python(_function_of(node), args, length) if column is None else column

    def _holds(self, check: ir.Check, args: list[Column]) -> bool:
        if isinstance(check, ir.CheckUnchanged):
            lookup = self._translation.captures.lookups[check.slot]
            return captures.is_unchanged(lookup, self._slots[check.slot])
        values = _distinct(args[0])
        if isinstance(check, ir.CheckType):
            return _passes(check.guard, values)
        return isinstance(values, list) and all(
            plain.is_readable(kind, check.name) for kind in set(map(type, values))
        )


_ITEM = ir.GetItem(ir.Record(), ir.Const(None))


def _named(key: Column, length: int, columns: dict[str, pl.Series]) -> Any:
    """Add the key's columns, and return their names in the shape of the key."""
    if parts := parts_of(key):
        return tuple(_named(part, length, columns) for part in parts)
    name = f"key{len(columns)}"
    columns[name] = series_of(key, length)
    return name


def _distinct(column: Column) -> Column:
    if isinstance(column, Coded):
        return column.compacted().values
    return [column.value] if isinstance(column, Same) else column


def _passes(guard: Guard, values: Column) -> bool:
    if isinstance(values, Tuples):
        is_shallow = guard in (Guard.CONTAINER, Guard.ITERABLE)
        inner = Guard.PLAIN if guard is Guard.SEARCHABLE else guard
        are_plain = (_passes(inner, _distinct(part)) for part in values.parts)
        return is_shallow or (guard not in (Guard.TEXT, Guard.DICT) and all(are_plain))
    if isinstance(values, Pieces | Lists):
        return guard in (Guard.PLAIN, Guard.CONTAINER, Guard.SEARCHABLE, Guard.ITERABLE)
    if isinstance(values, pl.Series) and guard in (Guard.TEXT, Guard.ITERABLE):
        return type_of(values) is str
    if not isinstance(values, list):
        return guard is not Guard.DICT and isinstance(values, pl.Series)
    kinds = set(map(type, values))
    if guard is Guard.TEXT:
        return kinds == {str}
    if guard is Guard.DICT:
        return kinds == {dict}
    if guard is Guard.ITERABLE:
        return kinds <= plain.ITERABLES or all(map(plain.is_iterable, values))
    if guard is Guard.CONTAINER and all(map(plain.is_container_class, kinds)):
        return True
    if guard is Guard.SEARCHABLE and kinds <= plain.SEARCHABLE:
        return True
    may_be_mutable = repeat(guard is not Guard.IMMUTABLE)
    return kinds <= plain.SCALARS or all(map(plain.is_small_and_plain, values, may_be_mutable))


def _unpacked(column: Column, count: int, length: int) -> Column:
    if isinstance(column, Tuples):
        is_even = len(column.parts) == count
    elif isinstance(column, Pieces):
        is_even = (column.lengths() == count).all()
    else:
        is_same = isinstance(column, Same)
        values = values_of(column, 1 if is_same else length)
        # Only in a sequence is the first of the parts also the item at 0.
        are_sequences = all(issubclass(k, tuple | list | str) for k in set(map(type, values)))
        is_even = are_sequences and set(map(len, values)) == {count}
    if not is_even:
        raise Unfit
    return column


def _in_python(function: Callable[..., Any], args: list[Column], length: int) -> Column:
    """Where only one argument varies, each of its distinct values is computed once."""
    varying = [arg for arg in args if not isinstance(arg, Same)]

    def apply(replaced: Callable[[Column], list[Any]]) -> list[Any]:
        columns = (repeat(arg.value) if isinstance(arg, Same) else replaced(arg) for arg in args)
        pending, results, size = map(function, *columns), [], 0
        while part := list(islice(pending, _PART_VALUES)):
            results += part
            size += sum(map(sys.getsizeof, part[::_SAMPLED])) * _SAMPLED
            if size > _MOST_RESULT_BYTES:
                raise Unfit
        return results

    one = varying[0] if len(varying) == 1 else None
    if isinstance(one, pl.Series) and type_of(one) is not float:
        distinct = one.unique()
        coded = Coded(distinct.to_list(), one.replace_strict(distinct, indexes(len(distinct))))
    elif isinstance(one, Coded):
        coded = one.compacted()
    else:
        return column_of(apply(lambda column: values_of(column, length)))
    results = column_of(apply(lambda _: coded.values))
    return (
        Coded(results, coded.places) if isinstance(results, list) else take(results, coded.places)
    )
