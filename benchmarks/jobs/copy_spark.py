"""Copy Parquet files into Spark's file sink, timed on a second pass over the input."""

from protocol import Settings, checkpoint_folder, report
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from spark_options import RAW_FILES


def main() -> None:
    settings = Settings.from_command_line()
    spark = SparkSession.builder.config(*RAW_FILES).getOrCreate()
    schema = spark.read.parquet(settings.input).schema
    reader = spark.readStream.option("maxFilesPerTrigger", settings.files_per_batch)
    events = reader.schema(schema).parquet(settings.input)
    if settings.job == "text":
        events = events.select(F.concat_ws(",", "user_id", "event_time"))
    for out in ("warm-up", "out"):
        writer = events.writeStream.format(settings.job).trigger(availableNow=True)
        query = writer.option("checkpointLocation", f"{checkpoint_folder()}-{out}").start(out)
        query.awaitTermination()
    timed = query.recentProgress[settings.warm_up_batches :]
    if settings.job == "text":
        copied = spark.read.csv("out", "user_id string, event_time long")
    else:
        copied = spark.read.load("out", settings.job, schema)
    seconds = sum(batch["durationMs"]["triggerExecution"] for batch in timed) / 1000
    report(seconds, tuple(copied.agg(F.count("*"), F.sum("event_time")).first()))
    spark.stop()


if __name__ == "__main__":
    main()
