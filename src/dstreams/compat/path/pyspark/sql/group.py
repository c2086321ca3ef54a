from . import GroupedData

__all__ = ["GroupedData"]
