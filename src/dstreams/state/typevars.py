"""Type variables of streams and state. Each defaults to Any, so a bare class is valid."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    U = TypeVar("U", default=Any)
    K = TypeVar("K", default=Any)
    V = TypeVar("V", default=Any)
    S = TypeVar("S", default=Any)
    R = TypeVar("R", default=Any)
else:
    from typing import TypeVar

    U, K, V, S, R = map(TypeVar, ("U", "K", "V", "S", "R"))
