"""What a query can name: temporary views and Python functions."""

from typing import Any, NamedTuple

from dstreams.sql.errors import AnalysisException
from dstreams.sql.extra import load


class Table(NamedTuple):
    name: str
    catalog: None = None
    namespace: tuple[str, ...] = ()
    description: None = None
    tableType: str = "TEMPORARY"
    isTemporary: bool = True


def _key(name: str) -> str:
    if len(name) > 2 and name[0] == name[-1] == "`":
        name = name[1:-1].replace("``", "`")
    return name.lower()


class Catalog:
    def __init__(self) -> None:
        self._views: dict[str, Any] = {}

    def listTables(self) -> list[Table]:
        return [Table(name) for name in sorted(self._views)]

    def tableExists(self, tableName: str) -> bool:
        return _key(tableName) in self._views

    def dropTempView(self, viewName: str) -> bool:
        return self._views.pop(_key(viewName), None) is not None

    def cacheTable(self, tableName: str, storageLevel: object = None) -> None:
        """Views are always in memory."""
        self.view(tableName)

    uncacheTable = cacheTable

    def clearCache(self) -> None: ...

    def add_view(self, name: str, frame: Any, replace: bool) -> None:
        if not replace and self.tableExists(name):
            raise AnalysisException(f"The view {name!r} exists. Use createOrReplaceTempView.")
        self._views[_key(name)] = frame

    def drop_views(self) -> None:
        self._views.clear()

    def view(self, name: str) -> Any:
        if (frame := self._views.get(_key(name))) is None:
            raise AnalysisException(f"There is no view {name!r}. There are {sorted(self._views)}.")
        return frame


class UDFRegistration:
    def __init__(self) -> None:
        self.functions: dict[str, Any] = {}

    def register(self, name: str, f: Any, returnType: Any = None) -> Any:
        """Let queries call a Python function."""
        function = load("udf").UserDefinedFunction(f, returnType, name)
        self.functions[name.lower()] = function
        return function
