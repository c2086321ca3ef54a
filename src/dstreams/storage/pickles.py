"""Records as bytes."""

import io
import pickle
from typing import Any

PROTOCOL = 5

loads = pickle.loads


def dumps(value: Any) -> bytes:
    try:
        return pickle.dumps(value, PROTOCOL)
    except (pickle.PicklingError, AttributeError):
        # Lambdas and local classes have no name to be found by, so their code goes along.
        import cloudpickle

        data: bytes = cloudpickle.dumps(value, PROTOCOL)
        return data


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
