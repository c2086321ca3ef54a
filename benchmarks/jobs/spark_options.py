"""Spark settings that do not suit every job. The rest are in spark-conf/spark-defaults.conf."""

# Writes no checksum file beside each checkpoint file, but `sc.textFile` refuses it.
RAW_FILES = ("spark.hadoop.fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem")
