from pyspark.sql import functions as F

from benchmarks.jobs.structured import run_totals


def job(spark, reader, settings):
    line = F.col("value")
    serious = reader.text(settings.input).where(line.contains(" ERROR ") | line.contains(" WARN "))
    field = F.split("value", " ", 5)
    minute = F.concat(field[0], F.lit("T"), F.substring(field[1], 1, 5))
    key = F.concat_ws(" ", minute, F.btrim(field[3], F.lit("[]")), F.lower(field[2]))
    return serious.groupBy(key.alias("problem")).count()


run_totals(job)
