"""The type variables of the public classes. Each defaults to Any, so a bare class is valid."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    T_co = TypeVar("T_co", covariant=True, default=Any)
    U = TypeVar("U", default=Any)
    K = TypeVar("K", default=Any)
    V = TypeVar("V", default=Any)
    S = TypeVar("S", default=Any)
    R = TypeVar("R", default=Any)
else:
    from typing import TypeVar

    T_co, U, K, V, S, R = map(TypeVar, ("T_co", "U", "K", "V", "S", "R"))
