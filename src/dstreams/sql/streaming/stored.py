"""The format "statestore": the state of a query's aggregate, from its checkpoint."""

from contextlib import closing

import polars as pl

from dstreams.checkpoint.locations import open_store
from dstreams.checkpoint.manifest import Entry, Range
from dstreams.inspection.queries import stored_rows
from dstreams.inspection.reading import Commit, Copies, parts_of, ranges_of
from dstreams.operators.layouts import Layout
from dstreams.sql import compiler
from dstreams.sql import types as t
from dstreams.sql.expressions import Attribute, call
from dstreams.sql.io.options import Options
from dstreams.sql.plan.aggregation import Aggregator
from dstreams.sql.plan.nodes import Aggregate, Local, Plan, polars_schema
from dstreams.state.pages import PageTable
from dstreams.state.versions import Place

# Spark's state for these is their result. For others it is a form of its own.
_PLAIN = {"count", "sum", "min", "max"}


def stored_state(location: str, options: Options) -> Local:
    options.refuse(
        "statestore", batchId=None, operatorId="0", joinSide=None, readChangeFeed="false"
    )

    def wanted(commit: Commit) -> tuple[list[Entry], list[Range]]:
        entries = {entry.identity.label: entry for entry in commit.manifest.entries}
        operators = [label for label, e in entries.items() if e.identity.kind.startswith("sql.")]
        if operators != ["aggregate-0"] or not entries["aggregate-0"].notes:
            raise _unreadable()
        state = entries["aggregate-0"]
        return [entries["query"], state], ranges_of(parts_of(state))

    with closing(open_store(location)) as store, closing(Copies(store)) as copies:
        query, state = copies.take(None, wanted)
        node = _aggregate(Layout.from_notes(state.notes), query.notes["keys"])
        keys, values = node.output[: len(node.keys)], node.output[len(node.keys) :]
        output = (
            Attribute.new("key", Plan(keys).schema),
            Attribute.new("value", Plan(values).schema),
            Attribute.new("partition_id", t.INT),
        )
        frames = [pl.DataFrame(schema=polars_schema(output))]
        for index, ranges in enumerate(parts_of(state)[0].partitions):
            for _, states in stored_rows(PageTable(copies.extents(ranges), Place("", False))):
                rows = Aggregator(node).finish(states)
                structs = (
                    rows[[one.key for one in columns]]
                    .to_struct()
                    .struct.rename_fields(
                        list(frames[0].schema[whole.key].to_schema())  # type: ignore[attr-defined]
                    )
                    for whole, columns in zip(output, (keys, values), strict=False)
                )
                columns = [*structs, pl.repeat(index, rows.height, dtype=pl.Int32, eager=True)]
                frames.append(pl.DataFrame(dict(zip(frames[0].columns, columns, strict=True))))
        return Local(output, pl.concat(frames, rechunk=True))


def _aggregate(layout: Layout, names: list[str]) -> Aggregate:
    """One that has the same parts, since each of its inputs has the type of its result."""
    functions, kinds = layout.aggregates[0].label.split(", "), layout.aggregates[0].parts
    is_decimal = any(kind.startswith("decimal") for kind in kinds)
    if (
        not (layout.keys and _PLAIN.issuperset(functions))
        or is_decimal
        or layout.mode == "sessions"
    ):
        raise _unreadable()
    keys = tuple(
        Attribute.new(n, t.as_type(k.type)) for n, k in zip(names, layout.keys, strict=True)
    )
    values = tuple(Attribute.new(f, t.as_type(k)) for f, k in zip(functions, kinds, strict=True))
    calls = tuple(call(value.name, value) for value in values)
    return Aggregate(keys + values, Plan(keys + values), compiler.Options(), keys, calls)


def _unreadable() -> NotImplementedError:
    return NotImplementedError(
        'In dstreams, the format "statestore" reads a query whose only state is count, sum, min '
        "and max by some keys. For any other, use `dstreams state`."
    )
