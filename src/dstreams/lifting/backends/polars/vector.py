"""Takes many records down a tree at once, dividing them at each branch.

So an operation only ever sees the records that Python would give it.
"""

import functools
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

import polars as pl

from dstreams.lifting import ir, plain
from dstreams.lifting.backends.polars import kernels
from dstreams.lifting.backends.polars.columns import (
    Column,
    Pieces,
    Same,
    Unfit,
    column_of,
    column_of_chunks,
    series_of,
    take,
    type_of,
    values_of,
)
from dstreams.lifting.backends.polars.folds import Folds
from dstreams.lifting.backends.polars.totals import PackedTotals, TotalsLayout
from dstreams.lifting.backends.python.expressions import function_of
from dstreams.lifting.frontend import captures
from dstreams.lifting.frontend.captures import Found
from dstreams.lifting.frontend.translation import Translation
from dstreams.lifting.ir import Block, Expr, Guard, Stop

# Python's results for a batch are all held at once, so their size is watched as they come.
_MOST_RESULT_BYTES = 64 << 20
_PART_VALUES, _SAMPLED = 256, 16

_function_of = functools.lru_cache(maxsize=1024)(function_of)


class _Rows:
    """Some of the records, or of the items that they make, with the values computed for them."""

    def __init__(self, length: int, parent: "_Rows | None", find: Callable[[], pl.Series] | None):
        """`find` gives a mask of the parent's rows, or their indexes. Without it, they are all."""
        self.length = length
        self.columns: dict[int, Column] = {}
        self.is_of_items = False
        self._parent = parent
        self._find = find and functools.cache(find)

    def known(self, number: int) -> Column | None:
        if number not in self.columns and self._parent:
            inherited = self._parent.known(number)
            if inherited is not None:
                self.columns[number] = self._inherit(inherited)
        return self.columns.get(number)

    def positions(self) -> pl.Series:
        """Numbers that sort rows from anywhere in the tree into the order that Python has."""
        own = pl.int_range(self.length, dtype=pl.Int64, eager=True)
        if self._parent is None:
            return own * (1 << 32)
        inherited = series_of(self._inherit(self._parent.positions()), self.length)
        return inherited + own if self.is_of_items else inherited

    def _inherit(self, column: Column) -> Column:
        return take(column, self._find()) if self._find and type(column) is not Same else column


class _Arrival(NamedTuple):
    """The rows that reach the combiner by one path."""

    layout: TotalsLayout
    frame: pl.DataFrame
    starts: list[Same | None]
    rows: _Rows


class Vectorized:
    """One attempt at a batch of records. It raises unless it can do them all."""

    def __init__(
        self, translation: Translation, folds: dict[Expr, Folds], slots: Sequence[Found]
    ) -> None:
        self._translation, self._folds, self._slots = translation, folds, slots
        self.seen: Counter[int] = Counter()

    def totals(self, chunks: list[Any]) -> tuple[PackedTotals, list[Same | None]] | None:
        """The totals and what each part starts from, unless every record is filtered out."""
        records = column_of_chunks(chunks)
        rows = _Rows(len(records), None, None)
        rows.columns[ir.RECORD] = records
        arrivals = list(self._descend(self._translation.tree, rows))
        if not arrivals:
            return None
        layout, frame, starts, _ = arrivals[0]
        if len({repr((a.layout, a.frame.schema, a.starts)) for a in arrivals}) > 1:
            raise Unfit
        if len(arrivals) > 1:
            frames = (a.frame.with_columns(position=a.rows.positions()) for a in arrivals)
            frame = functools.reduce(lambda a, b: a.merge_sorted(b, "position"), frames)
        return PackedTotals.of_rows(layout, frame), starts

    def _descend(self, block: Block, rows: _Rows) -> Iterator[_Arrival]:
        for statement in block.statements:
            if isinstance(statement, ir.Enter):
                self.seen[statement.step] += rows.length
            elif isinstance(statement, ir.Each):
                rows = self._items(statement, rows)
                if not rows.length:
                    return
            elif isinstance(statement, ir.Loop):
                raise Unfit
            else:
                self._value(statement, rows)
        match block.ending:
            case ir.Branch(condition, yes, no):
                is_true = self._truth(self._value(condition, rows), rows.length)
                count = int(is_true.sum())
                for way, mask, length in (yes, is_true, count), (no, ~is_true, rows.length - count):
                    if length:
                        find = mask.clone if length < rows.length else None
                        yield from self._descend(way, _Rows(length, rows, find))
            case ir.Combine(key, held):
                yield self._arrival(key, self._folds[held], rows)
            case ending if ending is not Stop.DROP:
                raise Unfit

    def _truth(self, column: Column, length: int) -> pl.Series:
        if isinstance(column, Same):
            return series_of(Same(bool(column.value)), length)
        is_true = kernels.truth(column)
        return pl.Series(list(map(bool, values_of(column, length)))) if is_true is None else is_true

    def _items(self, each: ir.Each, rows: _Rows) -> _Rows:
        source = self._value(each.items, rows)
        # The pieces of a text take room in proportion to it. Other items may take any amount.
        if not isinstance(source, Pieces):
            raise Unfit
        lengths, items = source.lengths(), source.lists().explode(empty_as_null=False)

        def owners() -> pl.Series:
            numbers = pl.int_range(rows.length).repeat_by(pl.lit(lengths))
            return pl.select(numbers.explode(empty_as_null=False)).to_series()

        inner = _Rows(int(lengths.sum()), rows, owners)
        inner.columns[each.item.number], inner.is_of_items = items, True
        return inner

    def _arrival(self, key: Expr, folds: Folds, rows: _Rows) -> _Arrival:
        # The two sides of the fork reuse one another's numbers.
        first, later = (_Rows(rows.length, rows, None) for _ in range(2))
        for checks, side in (folds.first_checks, first), (folds.later_checks, later):
            for node in checks:
                self._value(node, side)
        columns: dict[str, pl.Series] = {}
        for place, part in enumerate(folds.parts):
            terms = columns[str(place)] = series_of(self._value(part.term, later), rows.length)
            if part.breaks_ties_otherwise and type_of(terms) is float:
                raise Unfit
        starts = [part.start and self._value(part.start, first) for part in folds.parts]
        kinds = tuple(part.kind for part in folds.parts)
        layout = TotalsLayout(self._key(key, rows, columns), kinds, folds.is_tuple)
        fixed = [start if isinstance(start, Same) else None for start in starts]
        return _Arrival(layout, pl.DataFrame(columns), fixed, rows)

    def _key(self, key: Expr, rows: _Rows, columns: dict[str, pl.Series]) -> Any:
        """Add the key's columns, and return their names in the shape of the key."""
        if isinstance(key, ir.MakeTuple) and key.args:
            return tuple(self._key(part, rows, columns) for part in key.args)
        name = f"key{len(columns)}"
        columns[name] = series_of(self._value(key, rows), rows.length)
        return name

    def _value(self, node: Expr, rows: _Rows) -> Column:
        match node:
            case ir.Const(value):
                return Same(value)
            case ir.Captured(slot):
                return Same(self._slots[slot].value)
            case ir.Term(value):
                return self._value(value, rows)
        column = rows.known(node.number)
        if column is None:
            # Variables have their columns already, and a tree that reads JSON is not accepted.
            assert not isinstance(node, ir.Variable | ir.LoadJson)
            args = [self._value(argument, rows) for argument in node.args]
            column = rows.columns[node.number] = self._compute(node, args, rows.length)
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
        values = [*args[0]] if isinstance(args[0], Same) else args[0]
        if isinstance(check, ir.CheckType):
            return _passes(check.guard, values)
        return isinstance(values, list) and all(
            plain.is_readable(kind, check.name) for kind in set(map(type, values))
        )


_ITEM = ir.GetItem(ir.Record(), ir.Const(None))


def _passes(guard: Guard, values: pl.Series | Pieces | list[Any]) -> bool:
    if isinstance(values, Pieces):
        return guard in (Guard.PLAIN, Guard.CONTAINER, Guard.SEARCHABLE)
    if isinstance(values, pl.Series):
        return guard is not Guard.TEXT or type_of(values) is str
    kinds = set(map(type, values))
    if guard is Guard.TEXT:
        return kinds == {str}
    if guard is Guard.CONTAINER and all(map(plain.is_container_class, kinds)):
        return True
    if guard is Guard.SEARCHABLE and kinds <= plain.SEARCHABLE:
        return True
    may_be_mutable = repeat(guard is not Guard.IMMUTABLE)
    return kinds <= plain.SCALARS or all(map(plain.is_small_and_plain, values, may_be_mutable))


def _unpacked(column: Column, count: int, length: int) -> Column:
    if isinstance(column, Pieces):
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

    if len(varying) == 1 and isinstance(one := varying[0], pl.Series) and type_of(one) is not float:
        distinct = one.unique()
        results = column_of(apply(lambda _: distinct.to_list()))
        places = one.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
        return take(results, places)
    return column_of(apply(lambda column: values_of(column, length)))
