from pyspark.sql import functions as F

from benchmarks.jobs.structured import run_totals


def job(spark, reader, settings):
    post = F.substring_index("value", "\t", -1)
    words = reader.text(settings.input).select(F.explode(F.split(post, " ")).alias("word"))
    tags = words.where(F.col("word").startswith("#"))
    return tags.groupBy(F.lower("word").alias("tag")).count()


run_totals(job)
