"""Names and modules that import at no cost, and find what they stand for, or fail, when used."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from dstreams.sql.extra import load


class StandIn(type):
    """A class, so that it also serves in annotations, in `isinstance` and as a base."""

    _find: Callable[[], Any]

    def __call__(cls, /, *arguments: Any, **named: Any) -> Any:
        return cls._find()(*arguments, **named)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(cls._find(), name)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls._find())


def stand_in(module: str, name: str, find: Callable[[], Any]) -> Any:
    return StandIn(name, (), {"__module__": module, "_find": staticmethod(find)})


def from_extra(module: str, name: str) -> Any:
    """Stands for a class in the `duck` package, as `pyspark.sql.<name>`."""
    return stand_in("pyspark.sql", name, lambda: getattr(load(module), name))


def refuse_names(module: str, error: Callable[[str], Exception]) -> Callable[[str], Any]:
    """A module's `__getattr__`, under which every name exists and raises when it is used."""

    def make(name: str) -> Any:
        def refuse() -> NoReturn:
            raise error(f"{module}.{name}")

        if name.startswith("__"):
            raise AttributeError(name)
        return vars(sys.modules[module]).setdefault(name, stand_in(module, name, refuse))

    return make


class _RefusedPackage:
    """Finds and loads any module below a package."""

    def __init__(self, package: str, error: Callable[[str], Exception]) -> None:
        self._prefix = package + "."
        self._error = error

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(self._prefix):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = refuse_names(module.__name__, self._error)


def refuse_package(package: str, error: Callable[[str], Exception]) -> Callable[[str], Any]:
    """Like `refuse_names`, and the same goes for every module below the package."""
    sys.meta_path.append(_RefusedPackage(package, error))
    return refuse_names(package, error)


def no_machine_learning(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"{name} is part of Spark's machine learning library, which needs a JVM. Use a Python "
        "library instead, such as scikit-learn or River: train on rdd.collect() in foreachRDD, "
        "and predict in mapPartitions with a broadcast model."
    )


def not_in_dstreams(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"dstreams does not have {name}. Do that step in Python, on df.rdd or df.toPandas()."
    )
