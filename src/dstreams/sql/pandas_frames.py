"""Whole frames to and from pandas, and the functions that users apply to them."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from dstreams.sql.errors import PythonException
from dstreams.sql.output import to_rows
from dstreams.sql.pandas_values import from_pandas, to_pandas
from dstreams.sql.types import StructType

_ROWS_PER_BATCH = 10_000


def as_pandas(frame: pl.DataFrame, schema: StructType, zone: str) -> Any:
    import pandas as pd

    columns = (to_pandas(series, f.dataType, zone) for series, f in zip(frame, schema, strict=True))
    return pd.DataFrame(dict(enumerate(columns))).set_axis(schema.names, axis=1)


@dataclass(frozen=True)
class PandasFunction:
    function: Callable[..., Any]
    takes: StructType
    gives: StructType
    zone: str

    def on_batches(self, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        parts = (part for frame in frames for part in frame.iter_slices(_ROWS_PER_BATCH))
        results = self.function(as_pandas(part, self.takes, self.zone) for part in parts)
        return map(self._returned, results)

    def on_groups(self, keys: StructType, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The frames have the keys first, and then the columns that the function takes."""
        takes_key = len(inspect.getfullargspec(self.function).args) == 2
        for frame in filter(len, frames):
            names = frame.columns[: len(keys)]
            for group in frame.partition_by(names) if names else [frame]:
                key = [tuple(to_rows(keys, group.select(names).head(1))[0])] if takes_key else []
                rows = as_pandas(group.drop(names), self.takes, self.zone)
                yield self._returned(self.function(*key, rows))

    def _returned(self, result: Any) -> pl.DataFrame:
        import pandas as pd

        if not isinstance(result, pd.DataFrame):
            raise PythonException(f"The function must give pandas DataFrames, not {type(result)}.")
        names = self.gives.names
        if result.empty and not len(result.columns):
            result = pd.DataFrame(columns=names)
        by_name = any(isinstance(label, str) for label in result.columns)
        if set(result.columns) != set(names) if by_name else len(result.columns) != len(names):
            raise PythonException(f"The function gave the columns {list(result)}, not {names}.")
        columns = (result[names] if by_name else result).items()
        pairs = enumerate(zip(columns, self.gives, strict=True))
        return pl.DataFrame(
            {str(i): from_pandas(c, f.dataType, self.zone) for i, ((_, c), f) in pairs}
        )
