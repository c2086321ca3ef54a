"""The import hook that makes each of PySpark's modules from the table of their names."""

import importlib
import sys
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from dstreams.compat.names import MODULES, OPEN_MODULES, OPEN_PACKAGES, WHOLE_MODULES


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "pyspark" or not _exists(name):
            return None
        is_package = any(other.startswith(f"{name}.") for other in MODULES)
        is_package |= _open_package(name) is not None
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _fill(module)


def become_pyspark(package: ModuleType) -> None:
    """Give the `pyspark` package its names, and make its modules importable."""
    sys.meta_path.insert(0, _Finder())
    _fill(package)


def _exists(module: str) -> bool:
    return module in MODULES or module in WHOLE_MODULES or _open_package(module) is not None


def _open_package(module: str) -> str | None:
    return next((one for one in OPEN_PACKAGES if f"{module}.".startswith(f"{one}.")), None)


def _fill(module: ModuleType) -> None:
    names = MODULES.get(module.__name__, {})
    if home := WHOLE_MODULES.get(module.__name__):
        names = {name: f"{home}:{name}" for name in importlib.import_module(home).__all__}
    # As in PySpark, `from pyspark import *` leaves out the SQL names, which take longer to load.
    exported = [name for name, place in names.items() if not place.startswith("pyspark.sql")]
    look_up = partial(_look_up, module, names)
    vars(module).update(__all__=exported, __getattr__=look_up, __dir__=lambda: sorted(names))


def _look_up(module: ModuleType, names: dict[str, str], name: str) -> Any:
    """Names load on first use, so that a worker imports only what its tasks need."""
    owner = module.__name__
    if place := names.get(name):
        home, _, original = place.partition(":")
        return vars(module).setdefault(name, getattr(importlib.import_module(home), original))
    if not name.startswith("__"):
        if area := (owner if owner in OPEN_MODULES else _open_package(owner)):
            from dstreams.compat.unsupported import unknown_name

            return vars(module).setdefault(name, unknown_name(area, owner, name))
        if _exists(f"{owner}.{name}"):
            return importlib.import_module(f"{owner}.{name}")
    raise AttributeError(
        f"dstreams has no {owner}.{name}. See docs/pyspark.md for what it supports."
    )
