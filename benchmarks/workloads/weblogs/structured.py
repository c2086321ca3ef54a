from pyspark.sql import functions as F

from benchmarks.jobs.structured import run_totals


def job(spark, reader, settings):
    field = F.split("value", " ")
    requests = reader.text(settings.input).select(
        field[6].alias("path"), field[8].cast("int").alias("status"), field[9].alias("size")
    )
    pages = requests.where(~F.col("path").startswith("/static/"))
    page, kind = F.substring_index("path", "?", 1), F.expr("status div 100")
    size = F.when(F.col("size") == "-", 0).otherwise(F.col("size").cast("long"))
    return pages.groupBy(page.alias("page"), kind.alias("kind")).agg(F.sum(size))


run_totals(job)
