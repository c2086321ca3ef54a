"""The way in to the modules that need the `sql` extra."""

import importlib
import logging
from functools import cache
from typing import Any

_REQUIRED = ("duckdb", "numpy", "pandas", "pyarrow", "sqlframe", "sqlglot")
_MISSING = "DataFrames and SQL need an extra. Install it with: pip install 'dstreams[sql]'"


def load(module: str) -> Any:
    try:
        return importlib.import_module(f"{__package__}.duck.{module}")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _REQUIRED:
            raise
        _warn_once()
        raise ImportError(f"{_MISSING} ({error.name} is missing)") from None


@cache
def _warn_once() -> None:
    # Scripts often wrap their SQL in `except: pass` to skip empty batches, which hides the error.
    logging.getLogger("dstreams").warning(_MISSING)
