from pyspark.sql import functions as F

from benchmarks.jobs.structured import run_totals


def job(spark, reader, settings):
    schema = "time long, sensor string, t double, humidity int, state string"
    rows = reader.schema(schema).csv(settings.input).where("state != 'fault'")
    return rows.groupBy("sensor").agg(F.min("t"), F.max("t"), F.sum("t"), F.count("*"))


run_totals(job)
