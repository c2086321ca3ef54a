from pyspark.sql import functions as F

from benchmarks.jobs.structured import run_totals
from benchmarks.workloads.payments.script import BLOCKED_MERCHANTS, CURRENCY_RATES


def job(spark, reader, settings):
    schema = "id string, account long, merchant string, amount long, currency string"
    rows = reader.schema(schema).option("sep", "|").csv(settings.input)
    allowed = rows.where(~F.col("merchant").isin(*BLOCKED_MERCHANTS))
    rates = F.create_map(*(F.lit(part) for pair in CURRENCY_RATES.items() for part in pair))
    return allowed.groupBy("account").agg(F.max(F.col("amount") * rates[F.upper("currency")]))


run_totals(job)
