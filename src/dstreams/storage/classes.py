"""The fields of users' classes, and their defaults."""

import copy
import dataclasses
import dis
import functools
import sys
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

# Gives a field's default, for the instance that lacks it.
Default = Callable[[Any], Any]

_NOT_USERS = sys.stdlib_module_names | {"dstreams"}
_OWN_PICKLING = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")


class Fields(NamedTuple):
    # How an instance is pickled: "tuple" or "struct" by its arguments, or else by its "attributes".
    form: str
    names: tuple[str, ...]
    defaults: dict[str, Default]


def is_users(cls: type) -> bool:
    return str(cls.__module__).partition(".")[0] not in _NOT_USERS


def loaded(module: str, name: str) -> Any:
    """What a qualified name leads to, without an import. None if nothing."""
    found: Any = sys.modules.get(module)
    if "." not in name:
        return getattr(found, name, None)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


@functools.lru_cache(maxsize=1024)
def fields_of(cls: type) -> Fields | None:
    """None for a class that is not a user's, or that alone knows what its pickles hold."""
    if not is_users(cls):
        return None
    kind: Any = cls
    if issubclass(cls, tuple) and hasattr(cls, "_field_defaults"):
        defaults = {name: _constant(value) for name, value in kind._field_defaults.items()}
        return Fields("tuple", kind._fields, defaults)
    if hasattr(cls, "__struct_fields__"):
        return _fields("struct", _of_struct(cls))
    if dataclasses.is_dataclass(cls):
        return _fields("attributes", _of_dataclass(cls))
    if hasattr(cls, "__attrs_attrs__"):
        return _fields("attributes", {one.name: _of_attrs(one) for one in kind.__attrs_attrs__})
    if hasattr(cls, "__pydantic_fields__"):
        return _fields("attributes", _of_model(cls))
    if any(getattr(cls, name, None) is not getattr(object, name, None) for name in _OWN_PICKLING):
        return None
    return _fields("attributes", _of_plain(cls))


def _fields(form: str, defaults: dict[str, Default | None]) -> Fields:
    return Fields(form, tuple(defaults), {name: one for name, one in defaults.items() if one})


def _constant(value: Any) -> Default:
    return lambda _: copy.deepcopy(value)


def _made_by(factory: Any) -> Default:
    return lambda _: factory()


def _default(value: Any, factory: Any, unset: type) -> Default | None:
    # By class, since a worker's copy of a script's class has a copy of the library's marker.
    if not isinstance(factory, unset):
        return _made_by(factory)
    return None if isinstance(value, unset) else _constant(value)


def _of_dataclass(cls: type) -> dict[str, Default | None]:
    unset = type(dataclasses.MISSING)
    return {f.name: _default(f.default, f.default_factory, unset) for f in dataclasses.fields(cls)}


def _of_struct(cls: Any) -> dict[str, Default | None]:
    import msgspec

    # Not msgspec.structs.fields, which evaluates the annotations.
    found: dict[str, Default | None] = dict.fromkeys(cls.__struct_fields__)
    for name, default in zip(reversed(found), reversed(cls.__struct_defaults__), strict=False):
        if hasattr(default, "factory"):
            found[name] = _made_by(default.factory)
        elif default is not msgspec.NODEFAULT:
            found[name] = _constant(default)
    return found


def _of_attrs(attribute: Any) -> Default | None:
    default = attribute.default
    if default is sys.modules["attr"].NOTHING or attribute.converter:
        return None
    if not isinstance(default, sys.modules["attr"].Factory):
        return _constant(default)
    factory: Default = default.factory
    return factory if default.takes_self else _made_by(factory)


def _of_model(cls: Any) -> dict[str, Default | None]:
    return {
        name: None
        if field.is_required()
        else _made_by(functools.partial(field.get_default, call_default_factory=True))
        for name, field in cls.__pydantic_fields__.items()
    }


def _of_plain(cls: type) -> dict[str, Default | None]:
    """What `__init__` sets on the instance. A default is an attribute of the class."""
    names: list[str] = []
    for base in reversed(cls.__mro__):
        code = getattr(vars(base).get("__init__"), "__code__", None)
        if code and code.co_argcount:
            names += (
                store.argval
                for load, store in pairwise(dis.get_instructions(code))
                if store.opname == "STORE_ATTR" and _last_loaded(load) == code.co_varnames[0]
            )
    return {name: _of_class_attribute(cls, name) for name in names}


def _last_loaded(load: dis.Instruction) -> Any:
    # From Python 3.13 on, one instruction may load two variables.
    return load.argval[-1] if isinstance(load.argval, tuple) and load.argval else load.argval


def _of_class_attribute(cls: type, name: str) -> Default | None:
    # A slot or a property is an attribute of the class too, but no value.
    if not hasattr(cls, name) or hasattr(getattr(cls, name), "__get__"):
        return None
    return _constant(getattr(cls, name))
