from pyspark.sql import functions as F

from benchmarks.jobs.structured import run_totals


def job(spark, reader, settings):
    schema = (
        "status string, coupon string, customer struct<address: struct<country: string>>, "
        "item struct<category: string, price: long, quantity: long>"
    )
    paid = reader.schema(schema).json(settings.input).where("status = 'paid'")
    cents = "item.price * item.quantity"
    revenue = F.expr(f"if(coupon is null, {cents}, {cents} * 9 div 10)")
    groups = paid.groupBy("customer.address.country", "item.category")
    return groups.agg(F.sum(revenue), F.count("*"))


run_totals(job)
