from . import DataFrameReader, DataFrameWriter

__all__ = ["DataFrameReader", "DataFrameWriter"]
