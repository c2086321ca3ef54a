from dstreams.sql.context import HiveContext, SQLContext

__all__ = ["HiveContext", "SQLContext"]
