"""The jobs of styles.py as DataFrame expressions, for Spark Structured Streaming."""

from frames_spark import main
from protocol import Settings
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.streaming import DataStreamReader
from styles import BLOCKED_MERCHANTS, CURRENCY_RATES


def weblogs(spark: SparkSession, reader: DataStreamReader, settings: Settings) -> DataFrame:
    field = F.split("value", " ")
    requests = reader.text(settings.input).select(
        field[6].alias("path"), field[8].cast("int").alias("status"), field[9].alias("size")
    )
    pages = requests.where(~F.col("path").startswith("/static/"))
    page, kind = F.substring_index("path", "?", 1), F.expr("status div 100")
    size = F.when(F.col("size") == "-", 0).otherwise(F.col("size").cast("long"))
    return pages.groupBy(page.alias("page"), kind.alias("kind")).agg(F.sum(size))


def readings(spark: SparkSession, reader: DataStreamReader, settings: Settings) -> DataFrame:
    schema = "time long, sensor string, t double, humidity int, state string"
    rows = reader.schema(schema).csv(settings.input).where("state != 'fault'")
    return rows.groupBy("sensor").agg(F.min("t"), F.max("t"), F.sum("t"), F.count("*"))


def orders(spark: SparkSession, reader: DataStreamReader, settings: Settings) -> DataFrame:
    schema = (
        "status string, coupon string, customer struct<address: struct<country: string>>, "
        "item struct<category: string, price: long, quantity: long>"
    )
    paid = reader.schema(schema).json(settings.input).where("status = 'paid'")
    cents = "item.price * item.quantity"
    revenue = F.expr(f"if(coupon is null, {cents}, {cents} * 9 div 10)")
    groups = paid.groupBy("customer.address.country", "item.category")
    return groups.agg(F.sum(revenue), F.count("*"))


def hashtags(spark: SparkSession, reader: DataStreamReader, settings: Settings) -> DataFrame:
    post = F.substring_index("value", "\t", -1)
    words = reader.text(settings.input).select(F.explode(F.split(post, " ")).alias("word"))
    tags = words.where(F.col("word").startswith("#"))
    return tags.groupBy(F.lower("word").alias("tag")).count()


def problems(spark: SparkSession, reader: DataStreamReader, settings: Settings) -> DataFrame:
    line = F.col("value")
    serious = reader.text(settings.input).where(line.contains(" ERROR ") | line.contains(" WARN "))
    field = F.split("value", " ", 5)
    minute = F.concat(field[0], F.lit("T"), F.substring(field[1], 1, 5))
    key = F.concat_ws(" ", minute, F.btrim(field[3], F.lit("[]")), F.lower(field[2]))
    return serious.groupBy(key.alias("problem")).count()


def payments(spark: SparkSession, reader: DataStreamReader, settings: Settings) -> DataFrame:
    schema = "id string, account long, merchant string, amount long, currency string"
    rows = reader.schema(schema).option("sep", "|").csv(settings.input)
    allowed = rows.where(~F.col("merchant").isin(*BLOCKED_MERCHANTS))
    rates = F.create_map(*(F.lit(part) for pair in CURRENCY_RATES.items() for part in pair))
    return allowed.groupBy("account").agg(F.max(F.col("amount") * rates[F.upper("currency")]))


if __name__ == "__main__":
    main(weblogs, readings, orders, hashtags, problems, payments)
