from pyspark.sql import functions as F

from benchmarks.jobs.structured import run_totals


def job(spark, reader, settings):
    pairs = list(settings.campaigns().items())
    campaigns = spark.createDataFrame(pairs, "ad_id string, campaign string").cache()
    columns = "ad_id string, event_type string, event_time long"
    format = settings.files[0].suffix[1:]
    if format == "csv":
        # Its columns go by position. Those that the job does not use are still skipped.
        columns = spark.read.csv(str(settings.files[0]), header=True, inferSchema=True).schema
    events = reader.load(settings.input, format, columns, header=True)
    views = events.where("event_type = 'view'").join(F.broadcast(campaigns), "ad_id")
    return views.groupBy("campaign", F.expr("event_time div 10000").alias("bucket")).count()


run_totals(job)
