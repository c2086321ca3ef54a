"""Unpickles instances whose classes have been edited since, matching their fields by name."""

import contextlib
import functools
import io
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from dstreams.errors import CheckpointError
from dstreams.storage.classes import Fields, fields_of
from dstreams.storage.local_classes import local_class

# The form and the names of a class's fields when it was pickled, by its module and name.
Recorded = Mapping[tuple[str, str], tuple[str, tuple[str, ...]]]
FindClass = Callable[[str, str], Any]

_STEPS: Mapping[int, Callable[[Any], None]] = pickle._Unpickler.dispatch


class _Edited(Exception):
    pass


def refitted(data: bytes, recorded: Recorded, find_class: FindClass) -> Any:
    """A class that is not recorded may have been edited, and is judged by what its pickle shows."""
    with contextlib.suppress(_Edited):
        return _Unedited(data, recorded, find_class).load()
    return _Refitter(data, recorded, find_class).load()


def edited_fields(cls: Any, stored: tuple[str, tuple[str, ...]] | None) -> Fields | None:
    """The fields of a class, unless they are known to be the stored ones."""
    fields = fields_of(cls) if isinstance(cls, type) else None
    return None if fields is None or fields[:2] == stored else fields


def _found(
    find_class: Callable[..., Any], note: Callable[[Any, str, str], None], *name: Any
) -> Any:
    """Show `note` each class that is found: at once, or when a pickle calls `local_class`."""
    found = find_class(*name)
    if found is local_class:
        return functools.partial(_found, local_class, note)
    note(found, *name[:2])
    return found


class _Unedited(pickle.Unpickler):
    def __init__(self, data: bytes, recorded: Recorded, find_class: FindClass) -> None:
        super().__init__(io.BytesIO(data))
        self._recorded, self._find_class = recorded, find_class

    def find_class(self, module: str, name: str) -> Any:
        return _found(self._find_class, self._check, module, name)

    def _check(self, found: Any, module: str, name: str) -> None:
        if edited_fields(found, self._recorded.get((module, name))):
            raise _Edited


class _Edit:
    """Turns what was stored of one class into instances of the class as it is now."""

    def __init__(
        self, cls: Any, fields: Fields, stored: tuple[str, tuple[str, ...]] | None
    ) -> None:
        self._cls, self._fields = cls, fields
        self._stored_form = stored[0] if stored else fields.form
        self._stored_names = stored[1] if stored else None

    def of_arguments(self, arguments: Sequence[Any] | dict[str, Any]) -> Any:
        """The instance, or None if it is not its fields that the class is called with."""
        self._check_form()
        if self._fields.form == "attributes":
            return None
        values = arguments if isinstance(arguments, dict) else self._named(arguments)
        values = self._kept(values, list(values))
        for name in self._fields.names:
            if name not in values:
                values[name] = self._default(name, None)
        if self._fields.form == "struct":
            return self._cls(**values)
        return tuple.__new__(self._cls, [values[name] for name in self._fields.names])

    def set_attributes(self, instance: Any, state: Any) -> None:
        setter = getattr(self._cls, "__setstate__", None)
        is_generated = getattr(setter, "__module__", "") in ("dataclasses", "attr._make")
        if hasattr(self._cls, "__pydantic_fields__"):
            state["__dict__"] = self._kept(state["__dict__"], self._stored_names or ())
        if setter and not is_generated:
            setter(instance, state)
        else:
            if is_generated and not isinstance(state, dict):
                state = self._named(state)
            elif isinstance(state, tuple):  # Its dict and its slots.
                state = {**(state[0] or {}), **state[1]}
            for name, value in self._kept(state, self._stored_names or ()).items():
                self._set(instance, name, value)

    def fill(self, instance: Any) -> None:
        for name in self._new_names:
            if self._lacks(instance, name):
                self._set(instance, name, self._default(name, instance))

    @property
    def _new_names(self) -> list[str]:
        """The fields that a stored instance can lack only because the class was edited."""
        names = self._fields.names
        if self._stored_names is not None:
            return [name for name in names if name not in self._stored_names]
        if not self._is_declared:
            return []
        # Any other field may never have been set, or have been left out of the pickle.
        has_own_state = hasattr(self._cls, "__setstate__") or (
            self._cls.__getstate__ is not object.__getstate__
        )
        always_set = () if has_own_state else getattr(self._cls, "__match_args__", ())
        return [name for name in names if name in always_set or name in self._fields.defaults]

    @property
    def _is_declared(self) -> bool:
        marks = "__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__"
        return any(hasattr(self._cls, mark) for mark in marks)

    @property
    def _may_be_key(self) -> bool:
        if self._fields.form == "struct":
            return bool(self._cls.__struct_config__.frozen)
        return self._cls.__hash__ not in (None, object.__hash__)

    def _lacks(self, instance: Any, name: str) -> bool:
        if name in getattr(instance, "__dict__", ()):
            return False
        is_computed = hasattr(getattr(self._cls, name, None), "__get__")
        return not (is_computed and hasattr(instance, name))

    def _set(self, instance: Any, name: str, value: Any) -> None:
        if hasattr(instance, "__dict__") and isinstance(getattr(self._cls, name, None), property):
            vars(instance)[name] = value
            return
        try:
            object.__setattr__(instance, name, value)
        except AttributeError:
            raise self._refusal(f"it has no slot for {name!r}. Put that back") from None

    def _check_form(self) -> None:
        if self._stored_form != self._fields.form:
            raise self._refusal("it has become another kind of class. Put it back as it was")

    def _named(self, values: Sequence[Any]) -> dict[str, Any]:
        names = self._fields.names if self._stored_names is None else self._stored_names
        if len(values) != len(names):
            raise self._refusal(
                f"they have {len(values)} fields, whose names were not stored, and it has "
                f"{len(names)}. Put it back as it was, and give the new class another name"
            )
        return dict(zip(names, values, strict=True))

    def _kept(self, values: dict[str, Any], stored_names: Sequence[str]) -> dict[str, Any]:
        """The values without those of removed fields, if nothing is lost by mistake."""
        if self._stored_names is None and self._is_declared:
            stored_names = list(values) if set(self._new_names) - set(values) else ()
        gone = [name for name in stored_names if name not in self._fields.names]
        new = [name for name in self._fields.names if name not in (*stored_names, *values)]
        if gone and new:
            raise self._refusal(
                f"it has lost {gone} and gained {new}, which may be the same under new names. "
                "Keep the old fields beside the new ones, and copy them over in your function"
            )
        if gone and self._may_be_key:
            raise self._refusal(
                f"it has lost {gone}, so keys that differed could become one. Put them back"
            )
        # A plain class may set the attribute elsewhere than in `__init__`.
        is_plain = self._fields.form == "attributes" and not self._is_declared
        return {name: value for name, value in values.items() if is_plain or name not in gone}

    def _default(self, name: str, instance: Any) -> Any:
        if name not in self._fields.defaults:
            raise self._refusal(f"its new field {name!r} has no default in the class. Give it one")
        return self._fields.defaults[name](instance)

    def _refusal(self, reason: str) -> CheckpointError:
        return CheckpointError(
            f"Stored instances of {self._cls.__qualname__} do not fit the edited class: {reason}."
        )


class _Refitter(pickle._Unpickler):
    """The unpickler that is written in Python, since only its steps can be replaced."""

    stack: list[Any]
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(_STEPS)

    def __init__(self, data: bytes, recorded: Recorded, find_class: FindClass) -> None:
        super().__init__(io.BytesIO(data))
        self._recorded, self._find_class = recorded, find_class
        self._edits: dict[int, _Edit] = {}
        # An instance with no attributes has no step that sets them.
        self._unbuilt: dict[int, tuple[_Edit, Any]] = {}

    def load(self) -> Any:
        value = super().load()
        for edit, instance in self._unbuilt.values():
            edit.fill(instance)
        return value

    def find_class(self, module: str, name: str) -> Any:
        return _found(self._find_class, self._note_edit, module, name)

    def _note_edit(self, found: Any, module: str, name: str) -> None:
        stored = self._recorded.get((module, name))
        if fields := edited_fields(found, stored):
            self._edits[id(found)] = _Edit(found, fields, stored)

    def _create(self, opcode: bytes) -> None:
        maker, arguments = self.stack[-2:]
        if maker is _struct_rebuilder():
            maker, arguments = arguments
        edit = self._edits.get(id(maker))
        if edit and (instance := edit.of_arguments(arguments)) is not None:
            self.stack[-2:] = [instance]
            return
        _STEPS[opcode[0]](self)
        if edit:
            self._unbuilt[id(self.stack[-1])] = edit, self.stack[-1]

    def _build(self) -> None:
        if found := self._unbuilt.pop(id(self.stack[-2]), None):
            edit, instance = found
            edit.set_attributes(instance, self.stack.pop())
            # At once, since the next step may hash it.
            edit.fill(instance)
        else:
            _STEPS[pickle.BUILD[0]](self)

    dispatch[pickle.NEWOBJ[0]] = lambda self: self._create(pickle.NEWOBJ)
    dispatch[pickle.REDUCE[0]] = lambda self: self._create(pickle.REDUCE)
    dispatch[pickle.BUILD[0]] = _build


def _struct_rebuilder() -> Any:
    """What msgspec pickles a struct with, if its fields are given by keyword."""
    return getattr(sys.modules.get("msgspec._utils"), "rebuild", None)
