from dstreams.sql.session import SparkSession

__all__ = ["SparkSession"]
