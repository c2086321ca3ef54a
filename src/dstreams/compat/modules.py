"""PySpark's modules, made on import from the table of their names."""

import importlib
import importlib.util
import sys
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from dstreams.compat.names import MODULES


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "pyspark" or name not in MODULES:
            return None
        is_package = any(other.startswith(f"{name}.") for other in MODULES)
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _fill(module)


def become_pyspark(package: ModuleType) -> None:
    """Give the `pyspark` package its names, and make its modules importable."""
    sys.meta_path.append(_Finder())
    _fill(package)


def _fill(module: ModuleType) -> None:
    names = MODULES[module.__name__]
    # As in PySpark, `import *` leaves out the SQL names, which also take longer to load.
    exported = [name for name, place in names.items() if not place.startswith("pyspark.sql")]
    vars(module).update(
        __all__=exported, __getattr__=partial(_look_up, module), __dir__=lambda: sorted(names)
    )


def _look_up(module: ModuleType, name: str) -> Any:
    """Names load on first use, so that a worker imports only what its tasks need."""
    if place := MODULES[module.__name__].get(name):
        home, _, original = place.partition(":")
        return vars(module).setdefault(name, getattr(importlib.import_module(home), original))
    inner = f"{module.__name__}.{name}"
    if "__path__" in vars(module) and name.isidentifier() and importlib.util.find_spec(inner):
        return importlib.import_module(inner)
    raise AttributeError(f"dstreams has no {inner}. See docs/pyspark.md for what it supports.")
