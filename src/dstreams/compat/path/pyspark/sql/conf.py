from dstreams.compat.sql.session import RuntimeConfig

__all__ = ["RuntimeConfig"]
