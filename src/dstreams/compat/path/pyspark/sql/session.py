from dstreams.compat.sql.session import SparkSession

__all__ = ["SparkSession"]
