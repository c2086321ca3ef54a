"""Finds a key that a person has typed."""

import ast
import contextlib
import json
from typing import Any

from dstreams.inspection.export import as_data, json_text
from dstreams.inspection.state import StoredState

ABSENT = object()

_TYPED_AS_THEY_ARE = (str, int, float, bool, type(None))


def look_up(state: StoredState, text: str) -> Any:
    """The text is a Python literal, the key itself, or the key as an export writes it."""
    keys = [text]
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        hash(literal := ast.literal_eval(text))
        keys.insert(0, literal)
    for key in keys:
        if (value := state.get(key, ABSENT)) is not ABSENT:
            return value
    spellings = {json_text(text)}
    with contextlib.suppress(ValueError, RecursionError):
        spellings.add(json_text(json.loads(text)))
    if "null" in spellings and (value := state.get(None, ABSENT)) is not ABSENT:
        return value
    unusual = (pair for pair in state.items() if type(pair[0]) not in _TYPED_AS_THEY_ARE)
    values = [value for key, value in unusual if json_text(as_data(key)) in spellings]
    return state.gather(values, ABSENT)
