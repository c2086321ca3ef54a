"""SQLFrame's session, changed so that it remembers nothing of a DataFrame that is gone."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, Self
from weakref import WeakSet

from sqlframe.duckdb import DuckDBSession

from dstreams.sql.duck.database import connection

_BRANCH, _SEQUENCE = "_dstreams_branch_", "_dstreams_sequence_"

numbers = itertools.count()


class _Id(str):
    """Copies of a plan share it, so it lives as long as the last of them."""

    __slots__ = ("__weakref__",)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _LiveIds(WeakSet[_Id]):
    def append(self, id: _Id) -> None:
        self.add(id)


class _IdsByAlias(defaultdict[str, _LiveIds]):
    def values(self) -> Iterator[_LiveIds]:  # type: ignore[override]
        return iter(list(super().values()))  # Another thread may add an alias meanwhile.


class _StartingWith:
    """Takes the place of a set of all the ids ever made."""

    def __init__(self, *prefixes: str) -> None:
        self._prefixes = prefixes

    def __contains__(self, name: str) -> bool:
        return name.startswith(self._prefixes)


class _Planner(DuckDBSession):
    def __init__(self) -> None:
        # SQLFrame calls the constructor whenever it looks up its one session.
        if "known_ids" not in vars(self):
            super().__init__(connection())
            vars(self).update(
                known_ids=_StartingWith(_BRANCH, _SEQUENCE),
                known_branch_ids=_StartingWith(_BRANCH),
                name_to_sequence_id_mapping=_IdsByAlias(_LiveIds),
            )

    @property
    def _random_branch_id(self) -> str:
        return f"{_BRANCH}{next(numbers)}"

    @property
    def _random_sequence_id(self) -> str:
        return _Id(f"{_SEQUENCE}{next(numbers)}")

    def _add_alias_to_mapping(self, name: str, sequence_id: str) -> None:
        aliases = self.name_to_sequence_id_mapping
        for unused in [alias for alias, ids in list(aliases.items()) if not ids]:
            aliases.pop(unused, None)
        super()._add_alias_to_mapping(name, sequence_id)


@cache
def planner() -> Any:
    return _Planner()
