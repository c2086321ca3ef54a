"""Word count and ads in Spark Structured Streaming, timed on a second pass over the input."""

from collections.abc import Callable

from protocol import Settings, checkpoint_folder, digest_of, flatten, report
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.streaming import DataStreamReader, StreamingQuery
from spark_options import RAW_FILES


def wordcount(spark: SparkSession, reader: DataStreamReader, settings: Settings) -> DataFrame:
    lines = reader.text(settings.input)
    return lines.select(F.explode(F.split("value", " ")).alias("word")).groupBy("word").count()


def ads(spark: SparkSession, reader: DataStreamReader, settings: Settings) -> DataFrame:
    pairs = list(settings.campaigns().items())
    campaigns = spark.createDataFrame(pairs, "ad_id string, campaign string").cache()
    columns = "ad_id string, event_type string, event_time long"
    if settings.format == "csv":
        # Its columns go by position. Those that the job does not use are still skipped.
        columns = spark.read.csv(str(settings.files[0]), header=True, inferSchema=True).schema
    events = reader.load(settings.input, settings.format, columns, header=True)
    views = events.where("event_type = 'view'").join(F.broadcast(campaigns), "ad_id")
    return views.groupBy("campaign", F.expr("event_time div 10000").alias("bucket")).count()


def drain(counts: DataFrame, checkpoint: str) -> StreamingQuery:
    writer = counts.writeStream.format("noop").outputMode("update")
    query = writer.option("checkpointLocation", checkpoint).trigger(availableNow=True).start()
    query.awaitTermination()
    return query


def main(*jobs: Callable[[SparkSession, DataStreamReader, Settings], DataFrame]) -> None:
    settings = Settings.from_command_line()
    spark = SparkSession.builder.config(*RAW_FILES).getOrCreate()
    reader = spark.readStream.option("maxFilesPerTrigger", settings.files_per_batch)
    counts = {job.__name__: job for job in jobs}[settings.job](spark, reader, settings)
    drain(counts, checkpoint_folder() + "-warm-up")
    timed = drain(counts, checkpoint_folder()).recentProgress[settings.warm_up_batches :]
    if len(timed) != settings.timed_batches:
        raise SystemExit(f"Expected {settings.timed_batches} timed batches, not {len(timed)}.")
    # Reading the state store afterwards spares Spark a sink that does any work.
    totals = spark.read.format("statestore").load(checkpoint_folder()).select("key", "value")
    seconds = sum(batch["durationMs"]["triggerExecution"] for batch in timed) / 1000
    report(seconds, digest_of(map(flatten, totals.collect())))
    spark.stop()


if __name__ == "__main__":
    main(wordcount, ads)
