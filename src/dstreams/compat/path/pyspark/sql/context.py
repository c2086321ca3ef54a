from dstreams.compat.sql.context import HiveContext, SQLContext

__all__ = ["HiveContext", "SQLContext"]
