"""Records as bytes."""

import io
import pickle
import sys
from typing import Any

import cloudpickle

PROTOCOL = 5

loads = pickle.loads


def is_script_class(value: Any) -> bool:
    """Whether this is a class of the script that its name leads to."""
    if not isinstance(value, type) or value.__module__ != "__main__":
        return False
    found: Any = sys.modules["__main__"]
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


class _CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # By name, so that stored instances come back as instances of the edited class.
        return NotImplemented if is_script_class(value) else super().reducer_override(value)


def dumps(value: Any) -> bytes:
    try:
        return pickle.dumps(value, PROTOCOL)
    except (pickle.PicklingError, AttributeError):
        # Lambdas and local classes have no name to be found by, so their code goes along.
        buffer = io.BytesIO()
        _CodePickler(buffer, PROTOCOL).dump(value)
        return buffer.getvalue()


def dumps_flat(value: Any) -> bytes:
    """Pickle distinct keys and immutable values, without the cost of looking for shared parts."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, PROTOCOL)
    pickler.fast = True
    try:
        pickler.dump(value)
    except (pickle.PicklingError, AttributeError, ValueError, RecursionError):
        return dumps(value)
    return buffer.getvalue()
