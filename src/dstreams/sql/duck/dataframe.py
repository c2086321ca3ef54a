"""The half of a DataFrame that makes other DataFrames. SQLFrame plans each step."""

from collections.abc import Callable, Iterable
from typing import Any, Self

from sqlframe.base.operations import Operation
from sqlglot import exp

from dstreams.sql.duck.columns import (
    Column,
    call_function,
    column_at,
    flat,
    named,
    to_column,
)
from dstreams.sql.duck.grouping import GroupedData
from dstreams.sql.duck.labels import label
from dstreams.sql.duck.nulls import DataFrameNaFunctions
from dstreams.sql.duck.results import Results
from dstreams.sql.errors import AnalysisException
from dstreams.sql.types import StructType


def _passed_on(method: str) -> Callable[..., Any]:
    """A method for which SQLFrame needs no help."""

    def call(self: "DataFrame", /, *arguments: Any, **keywords: Any) -> "DataFrame":
        others = [a for a in (*arguments, *keywords.values()) if isinstance(a, DataFrame)]
        given = [a._plan if isinstance(a, DataFrame) else a for a in arguments]
        keywords = {k: a._plan if isinstance(a, DataFrame) else a for k, a in keywords.items()}
        return self._next(getattr(self._plan, method)(*given, **keywords), others=others)

    return call


class DataFrame(Results):
    alias = _passed_on("alias")
    crossJoin = _passed_on("crossJoin")
    distinct = _passed_on("distinct")
    exceptAll = _passed_on("exceptAll")
    intersect = _passed_on("intersect")
    intersectAll = _passed_on("intersectAll")
    limit = _passed_on("limit")
    union = unionAll = _passed_on("union")
    unionByName = _passed_on("unionByName")

    def _next(self, plan: Any, names: Iterable[str] = (), others: Iterable[Self] = ()) -> Self:
        spellings = {k: v for frame in (*others, self) for k, v in frame._spellings.items()}
        spellings.update((name.lower(), name) for name in names)
        kept = {key: spellings[key] for key in map(str.lower, plan._columns) if key in spellings}
        return type(self)(self.sparkSession, plan=plan, spellings=kept)

    def _column(self, value: Any) -> Any:
        is_own = isinstance(value, str) and value.lower() in self._spellings
        return column_at(value) if is_own else to_column(value)

    def _outputs(self, values: Iterable[Any]) -> tuple[list[Any], list[str]]:
        """Columns to select, each with a name, and those names."""
        columns, names = [], []
        for column in map(self._column, values):
            node = column.expression
            if isinstance(node, exp.Column) and node.is_star and self._is_struct(node.table):
                fields = self._table.schema.field(self._spellings[node.table]).type
                columns += [named(column_at(node.table, field.name)) for field in fields]
                names += [field.name for field in fields]
            elif node.is_star or isinstance(node, exp.Aliases | exp.Posexplode):
                columns.append(column)
            else:
                is_plain = isinstance(node, exp.Column) and node.table not in self._spellings
                columns.append(column if is_plain else named(column))
                names.append(label(node))
        return columns, names

    def _is_struct(self, key: str) -> bool:
        name = self._spellings.get(key)
        return name is not None and isinstance(self.schema[name].dataType, StructType)

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, Column):
            return self.filter(item)
        if isinstance(item, list | tuple):
            return self.select(*item)
        name = self.columns[item] if isinstance(item, int) else item
        if name.lower() not in self._spellings:
            if not any(mark in name for mark in ".*`"):
                raise AnalysisException(f"There is no column {name!r}. There are {self.columns}.")
            if name != "*":
                return to_column(name)
        column = column_at(self._plan.branch_id, name)
        column.expression.meta["join_on_uuid"] = self._plan.join_on_uuid
        return column

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in vars(self).get("_spellings", {}).values():
            raise AttributeError(f"This DataFrame has no column or method {name!r}.")
        return self[name]

    def select(self, *cols: Any) -> Self:
        columns, names = self._outputs(flat(cols))
        return self._next(self._plan.select(*columns, skip_update_display_name_mapping=True), names)

    def selectExpr(self, *expr: Any) -> Self:
        query = f"SELECT {', '.join(flat(expr))}".replace("{", "{{").replace("}", "}}")
        result = self.sparkSession.sql(query + " FROM {this}", this=self)
        return type(self)(self.sparkSession, table=result._table)

    def filter(self, condition: Any) -> Self:
        if isinstance(condition, str):
            condition = call_function("expr", (condition,), {})
        return self._next(self._plan.where(condition))

    where = filter

    def withColumns(self, colsMap: dict[str, Any]) -> Self:
        if not all(isinstance(column, Column) for column in colsMap.values()):
            raise TypeError("A new column must be a Column. For a constant, use lit(value).")
        new = {name.lower(): named(column, name) for name, column in colsMap.items()}
        kept = [new.pop(key) if key in new else column_at(key) for key in self._plan._columns]
        return self._keeping([*kept, *new.values()], colsMap)

    def withColumn(self, colName: str, col: Any) -> Self:
        return self.withColumns({colName: col})

    def withColumnsRenamed(self, colsMap: dict[str, str]) -> Self:
        new = {old.lower(): name for old, name in colsMap.items() if old.lower() in self._spellings}
        keys = self._plan._columns
        columns = [
            named(column_at(key), new[key]) if key in new else column_at(key) for key in keys
        ]
        return self._keeping(columns, new.values())

    def withColumnRenamed(self, existing: str, new: str) -> Self:
        return self.withColumnsRenamed({existing: new})

    def _keeping(self, columns: list[Any], new_names: Iterable[str]) -> Self:
        plan = self._plan.select(*columns, skip_update_display_name_mapping=True)
        return self._next(plan, new_names)

    def toDF(self, *cols: str) -> Self:
        if len(cols) != len(self.columns):
            raise ValueError(f"The columns {self.columns} cannot be renamed to {list(cols)}.")
        return type(self)(self.sparkSession, table=self._table.rename_columns(cols))

    def drop(self, *cols: Any) -> Self:
        plan = self._plan.copy()
        parts = {part for part, value in plan.expression.args.items() if value}
        # Only the join itself knows which side a column is from.
        if "joins" not in parts or parts & {"distinct", "group", "order"}:
            plan = plan._convert_leaf_to_cte()
        unwanted = {(col.lower(), "") for col in cols if isinstance(col, str)}
        for col in cols:
            if not isinstance(col, str):
                node = plan._ensure_and_normalize_col(col.copy()).expression
                unwanted.add((node.name, node.table if plan.expression.args.get("joins") else ""))
        kept = [
            node
            for node in plan.expression.expressions
            if not unwanted & {(node.output_name, side) for side in ("", node.text("table"))}
        ]
        plan.expression.set("expressions", kept)
        plan.last_op = Operation.SELECT
        return self._next(plan)

    def dropDuplicates(self, subset: list[str] | None = None) -> Self:
        if not subset:
            return self._next(self._plan.distinct())
        plan = self._plan._convert_leaf_to_cte()
        keys = [self._column(name).expression for name in subset]
        plan.expression.distinct(*keys, copy=False)
        return self._next(plan._convert_leaf_to_cte())

    drop_duplicates = dropDuplicates

    def subtract(self, other: Self) -> Self:
        result: Self = self.distinct().exceptAll(other)
        return result

    def join(self, other: Self, on: Any = None, how: str | None = None) -> Self:
        if on is not None:
            on = [self._column(key) for key in (on if isinstance(on, list) else [on])]
        how = (how or ("cross" if on is None else "inner")).lower()
        plan = self._plan.join(other._plan, on, how)
        if any(isinstance(node, exp.Alias) for node in plan.expression.expressions):
            # Later steps must see the key that is merged from both sides, and not the left one.
            plan = plan._convert_leaf_to_cte()
        return self._next(plan, others=[other])

    def orderBy(self, *cols: Any, ascending: Any = True) -> Self:
        columns = [self._column(col) for col in flat(cols)]
        directions = ascending if isinstance(ascending, list) else [ascending] * len(columns)
        keys = [
            column
            if isinstance(column.expression, exp.Ordered)
            else column.asc()
            if up
            else column.desc()
            for column, up in zip(columns, directions, strict=True)
        ]
        plan = self._plan
        computed = {node.alias for node in plan.expression.expressions}
        used = {node.name for key in keys for node in key.expression.find_all(exp.Column)}
        # Within one SELECT, earlier keys would come first, and a replaced column could be read.
        if plan.last_op == Operation.ORDER_BY or used & computed:
            plan = plan._convert_leaf_to_cte()
        return self._next(plan.orderBy(*keys))

    sort = orderBy

    def groupBy(self, *cols: Any) -> GroupedData:
        return GroupedData(self, flat(cols))

    groupby = groupBy

    def cube(self, *cols: Any) -> GroupedData:
        return GroupedData(self, flat(cols), "cube")

    def unpivot(self, ids: Any, values: Any, variableColumnName: str, valueColumnName: str) -> Self:
        names = variableColumnName, valueColumnName
        return self._next(self._plan.unpivot(ids, values, *names), names)

    def corr(self, col1: str, col2: str) -> Any:
        return self.agg(call_function("corr", (col1, col2), {})).first()[0]

    def cov(self, col1: str, col2: str) -> Any:
        return self.agg(call_function("covar_samp", (col1, col2), {})).first()[0]

    def agg(self, *exprs: Any) -> Any:
        return self.groupBy().agg(*exprs)

    @property
    def na(self) -> DataFrameNaFunctions:
        return DataFrameNaFunctions(self)

    def dropna(self, how: str = "any", thresh: int | None = None, subset: Any = None) -> Any:
        return self.na.drop(how, thresh, subset)

    def fillna(self, value: Any, subset: Any = None) -> Any:
        return self.na.fill(value, subset)

    def replace(self, to_replace: Any, value: Any = None, subset: Any = None) -> Any:
        return self.na.replace(to_replace, value, subset)

    def transform(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return func(self, *args, **kwargs)

    def repartition(self, *args: Any, **kwargs: Any) -> Self:
        """A DataFrame has no partitions."""
        return self

    coalesce = hint = repartition
