"""Members of enums are stored by name, since an edit may give their values to others."""

from enum import Enum, Flag
from typing import Any

from dstreams.errors import CheckpointError
from dstreams.stored import stored


def reduced_member(value: Enum) -> Any:
    """What it is pickled as. NotImplemented if it has no name, or its class pickles it itself."""
    cls = type(value)
    if cls.__reduce_ex__ is not Enum.__reduce_ex__:
        return NotImplemented
    if isinstance(value, Flag):
        return flags, (cls, *_parts(value))
    if cls._member_map_.get(value._name_) is value:
        return member, (cls, value._name_)
    return NotImplemented


def _parts(value: Flag) -> list[str | int]:
    """The names of its flags, and as a number any bits that have none."""
    parts: list[str | int] = []
    rest, members = value._value_, type(value).__members__.items()
    # Single flags first, since a combination may come to stand for others.
    for name, flag in sorted(members, key=lambda m: m[1]._value_.bit_count()):
        if flag._value_ & rest and flag._value_ & value._value_ == flag._value_:
            parts.append(name)
            rest &= ~flag._value_
    return [*parts, rest] if rest else parts


@stored
def member(cls: Any, name: str) -> Any:
    """Stored pickles call this."""
    try:
        return cls._member_map_[name]
    except KeyError:
        raise CheckpointError(
            f"{cls.__qualname__}.{name} is stored, and the edited enum has no such member. "
            "Put it back, or keep the name as an alias of the member that replaces it."
        ) from None


@stored
def flags(cls: Any, *parts: str | int) -> Any:
    """Stored pickles call this."""
    bits = 0
    for part in parts:
        bits |= member(cls, part)._value_ if isinstance(part, str) else part
    return cls(bits)
