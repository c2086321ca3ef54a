from . import Column

__all__ = ["Column"]
