from pyspark.sql import functions as F

from benchmarks.jobs.protocol import Settings, report
from benchmarks.jobs.structured import drain, session, timed_seconds

settings, spark = Settings.from_command_line(), session()
schema = spark.read.parquet(settings.input).schema
reader = spark.readStream.option("maxFilesPerTrigger", settings.files_per_batch)
events = reader.schema(schema).parquet(settings.input)
if settings.format == "text":
    events = events.select(F.concat_ws(",", "user_id", "event_time"))
for out in ("warm-up", "out"):
    batches = drain(events.writeStream.format(settings.format).option("path", out), out)
if settings.format == "text":
    copied = spark.read.csv("out", "user_id string, event_time long")
else:
    copied = spark.read.load("out", settings.format, schema)
digest = tuple(copied.agg(F.count("*"), F.sum("event_time")).first())
report(seconds=timed_seconds(batches, settings), digest=digest)
spark.stop()
