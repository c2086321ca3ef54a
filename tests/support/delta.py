"""A Delta table, as a reader sees it."""

import pyarrow as pa


def delta_rows(folder):
    """In the order of the first column. A table that is not there yet has none."""
    from deltalake import DeltaTable, QueryBuilder
    from deltalake.exceptions import TableNotFoundError

    try:
        table = DeltaTable(folder)
    except TableNotFoundError:
        return []
    rows = pa.table(QueryBuilder().register("t", table).execute("SELECT * FROM t").read_all())
    names = [field.name for field in table.schema().fields]
    return sorted((tuple(map(row.get, names)) for row in rows.to_pylist()), key=lambda row: row[0])
