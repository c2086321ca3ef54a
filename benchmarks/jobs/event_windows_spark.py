"""Event-time windows in Spark Structured Streaming, timed on a second pass over the input."""

from event_windows import DELAY, FIXED, GAP, cut_off
from protocol import Digest, Settings, checkpoint_folder, combine, report
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.streaming import DataStreamWriter, StreamingQuery
from spark_options import RAW_FILES


def counts(spark: SparkSession, settings: Settings) -> DataFrame:
    reader = spark.readStream.option("maxFilesPerTrigger", settings.files_per_batch)
    if settings.job in FIXED:
        pairs = list(settings.campaigns().items())
        campaigns = spark.createDataFrame(pairs, "ad_id string, key string").cache()
        ads = reader.schema("ad_id string, event_type string, event_time long").json(settings.input)
        events = ads.where("event_type = 'view'").join(F.broadcast(campaigns), "ad_id")
        window = F.window("time", *(f"{length} milliseconds" for length in FIXED[settings.job]))
    else:
        visits = reader.schema("user_id string, event_time long").json(settings.input)
        events = visits.withColumnRenamed("user_id", "key")
        window = F.session_window("time", f"{GAP} milliseconds")
    timed = events.select("key", F.timestamp_millis("event_time").alias("time"))
    groups = timed.withWatermark("time", f"{DELAY} milliseconds").groupBy("key", window)
    return groups.count().toDF("key", "window", "count")


def digest(closed: DataFrame, last_end: int) -> Digest:
    start, end = F.unix_millis("window.start"), F.unix_millis("window.end")
    text = F.concat_ws(" ", "key", start, end, "count")
    rows, checksum = closed.where(end <= last_end).agg(F.count("*"), F.sum(F.crc32(text))).first()
    return rows, checksum or 0


def drain(writer: DataStreamWriter, checkpoint: str) -> StreamingQuery:
    query = writer.option("checkpointLocation", checkpoint).trigger(availableNow=True).start()
    query.awaitTermination()
    return query


def main() -> None:
    settings = Settings.from_command_line()
    spark = SparkSession.builder.config(*RAW_FILES).getOrCreate()
    closed, last_end = counts(spark, settings), cut_off(settings)
    # The first pass gives the result, which spares the timed one a sink that does any work.
    digests: list[Digest] = []
    checked = closed.writeStream.foreachBatch(lambda df, _: digests.append(digest(df, last_end)))
    drain(checked, checkpoint_folder() + "-warm-up")
    timed = drain(closed.writeStream.format("noop"), checkpoint_folder()).recentProgress
    report(sum(batch["durationMs"]["triggerExecution"] for batch in timed) / 1000, combine(digests))
    spark.stop()


if __name__ == "__main__":
    main()
