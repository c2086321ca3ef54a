from pyspark.sql import functions as F

from benchmarks.jobs.structured import run_totals


def job(spark, reader, settings):
    lines = reader.text(settings.input)
    return lines.select(F.explode(F.split("value", " ")).alias("word")).groupBy("word").count()


run_totals(job)
