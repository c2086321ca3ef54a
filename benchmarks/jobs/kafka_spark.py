"""The count in Spark Structured Streaming, timed on a second pass. Its sink is at-least-once."""

from kafka_protocol import KafkaSettings
from protocol import checkpoint_folder, report
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from spark_options import RAW_FILES

MESSAGES_PER_BATCH = 1_000_000


def drain(spark: SparkSession, settings: KafkaSettings, topic: str) -> float:
    brokers = {"kafka.bootstrap.servers": settings.brokers}
    reader = spark.readStream.format("kafka").options(**brokers, subscribe=settings.input)
    messages = reader.options(startingOffsets="earliest", maxOffsetsPerTrigger=MESSAGES_PER_BATCH)
    counts = messages.load().groupBy("key").agg(F.count("*").cast("string").alias("value"))
    writer = counts.writeStream.format("kafka").outputMode("update").options(**brokers, topic=topic)
    writer = writer.option("checkpointLocation", f"{checkpoint_folder()}-{topic}")
    query = writer.option("kafka.compression.type", "lz4").trigger(availableNow=True).start()
    query.awaitTermination()
    return sum(batch["durationMs"]["triggerExecution"] for batch in query.recentProgress) / 1000


def main() -> None:
    settings = KafkaSettings.from_command_line()
    builder = SparkSession.builder.config("spark.driver.extraClassPath", settings.class_path)
    spark = builder.config(*RAW_FILES).getOrCreate()
    drain(spark, settings, "warm-up")
    report(drain(spark, settings, settings.output), ())
    spark.stop()


if __name__ == "__main__":
    main()
