"""Records as bytes."""

import io
import pickle
import sys
from typing import Any

import cloudpickle

PROTOCOL = 5

loads = pickle.loads


def is_script_class(value: Any) -> bool:
    return (
        isinstance(value, type)
        and value.__module__ == "__main__"
        and getattr(sys.modules["__main__"], value.__qualname__, None) is value
    )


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
