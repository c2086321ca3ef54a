from dstreams.sql.session import RuntimeConfig

__all__ = ["RuntimeConfig"]
