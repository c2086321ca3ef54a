from . import DataFrame, DataFrameNaFunctions

__all__ = ["DataFrame", "DataFrameNaFunctions"]
