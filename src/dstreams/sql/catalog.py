"""What a query can name: temporary views and Python functions."""

from typing import TYPE_CHECKING, Any, NamedTuple

from dstreams.sql.errors import AnalysisException, TempTableAlreadyExistsException

if TYPE_CHECKING:
    from dstreams.sql.dataframe import DataFrame


GLOBAL = "global_temp."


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
        self._views: dict[str, DataFrame] = {}

    def listTables(self) -> list[Table]:
        return [Table(name) for name in sorted(self._views) if not name.startswith(GLOBAL)]

    def tableExists(self, tableName: str) -> bool:
        return _key(tableName) in self._views

    def dropTempView(self, viewName: str) -> bool:
        return self._views.pop(_key(viewName), None) is not None

    def dropGlobalTempView(self, viewName: str) -> bool:
        return self.dropTempView(GLOBAL + viewName)

    def cacheTable(self, tableName: str, storageLevel: object = None) -> None:
        self.view(tableName).cache()

    def uncacheTable(self, tableName: str) -> None:
        self.view(tableName).unpersist()

    def isCached(self, tableName: str) -> bool:
        return self.view(tableName).is_cached

    def clearCache(self) -> None:
        for view in self._views.values():
            view.unpersist()

    def add_view(self, name: str, frame: "DataFrame", replace: bool) -> None:
        if not replace and self.tableExists(name):
            raise TempTableAlreadyExistsException(
                f"The view {name!r} exists. Use createOrReplaceTempView."
            )
        self._views[_key(name)] = frame

    def drop_views(self) -> None:
        self._views.clear()

    def view(self, name: str) -> "DataFrame":
        if (frame := self._views.get(_key(name))) is None:
            raise AnalysisException(
                f"[TABLE_OR_VIEW_NOT_FOUND] There is no view {name!r}. "
                f"There are {sorted(self._views)}."
            )
        return frame


class UDFRegistration:
    def __init__(self) -> None:
        self.functions: dict[str, Any] = {}

    def register(self, name: str, f: Any, returnType: Any = None) -> Any:
        """Let queries call a Python function."""
        from dstreams.sql.functions.udfs import UserDefinedFunction

        function = UserDefinedFunction(f, returnType, name)
        self.functions[name.lower()] = function
        return function
