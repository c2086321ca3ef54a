from pyspark.sql import functions as F

from benchmarks.jobs.protocol import Settings, combine, report
from benchmarks.jobs.structured import drain, session
from benchmarks.workloads.windows.queries import DELAY, FIXED, GAP, cut_off

# Spark is fastest with few batches. dstreams sizes its own.
FILES_PER_BATCH = 10


def counts(spark, settings):
    reader = spark.readStream.option("maxFilesPerTrigger", FILES_PER_BATCH)
    if settings.query in FIXED:
        pairs = list(settings.campaigns().items())
        campaigns = spark.createDataFrame(pairs, "ad_id string, key string").cache()
        ads = reader.schema("ad_id string, event_type string, event_time long").json(settings.input)
        events = ads.where("event_type = 'view'").join(F.broadcast(campaigns), "ad_id")
        window = F.window("time", *(f"{length} milliseconds" for length in FIXED[settings.query]))
    else:
        visits = reader.schema("user_id string, event_time long").json(settings.input)
        events = visits.withColumnRenamed("user_id", "key")
        window = F.session_window("time", f"{GAP} milliseconds")
    timed = events.select("key", F.timestamp_millis("event_time").alias("time"))
    groups = timed.withWatermark("time", f"{DELAY} milliseconds").groupBy("key", window)
    return groups.count().toDF("key", "window", "count")


def digest(closed, last_end):
    start, end = F.unix_millis("window.start"), F.unix_millis("window.end")
    text = F.concat_ws(" ", "key", start, end, "count")
    rows, checksum = closed.where(end <= last_end).agg(F.count("*"), F.sum(F.crc32(text))).first()
    return rows, checksum or 0


settings, spark, digests = Settings.from_command_line(), session(), []
closed, last_end = counts(spark, settings), cut_off(settings)
# The first pass gives the result, which spares the timed ones a sink that does any work.
drain(closed.writeStream.foreachBatch(lambda df, _: digests.append(digest(df, last_end))), "first")
for repeat in range(settings.repeats):
    report(seconds=sum(drain(closed.writeStream.format("noop"), repeat)), digest=combine(digests))
spark.stop()
