"""Classes that import at no cost, and find what they stand for, or fail, when they are used."""

from collections.abc import Callable
from typing import Any, NoReturn


class _LazyClass(type):
    """A class, so that it also serves in annotations, in `isinstance` and as a base."""

    _find: Callable[[], Any]

    def __call__(cls, /, *arguments: Any, **named: Any) -> Any:
        return cls._find()(*arguments, **named)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(cls._find(), name)

    def __setattr__(cls, name: str, value: Any) -> None:
        """Scripts add methods of their own to `DataFrame` and `Column`."""
        if name.startswith("__"):
            return super().__setattr__(name, value)
        return setattr(cls._find(), name, value)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls._find())


def lazy_class(module: str, name: str, find: Callable[[], Any]) -> Any:
    return _LazyClass(name, (), {"__module__": module, "_find": staticmethod(find)})


def refusing_class(module: str, name: str, error: Callable[[], Exception]) -> Any:
    def refuse() -> NoReturn:
        raise error()

    return lazy_class(module, name, refuse)
