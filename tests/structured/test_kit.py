from datetime import datetime

from support.scripts import printed_by, run_script

from dstreams.compat import functions as F
from dstreams.testing import QueryJob

SCRIPT = """
    import sys

    from pyspark.sql import SparkSession

    spark = SparkSession.builder.getOrCreate()
    counts = spark.readStream.text("in").groupBy("value").count()
    show = lambda df, id: print(spark.sparkContext.appName, id, *map(tuple, df.collect()))
    counts.writeStream.outputMode("update").foreachBatch(show).start().awaitTermination()
    assert "pandas" not in sys.modules
"""


def test_a_query_is_fed_and_stepped():
    def hits(clicks):
        minutes = clicks.withWatermark("time", "10 seconds").groupBy(F.window("time", "1 minute"))
        return minutes.count().select("count")

    with QueryJob(hits, "page string, time timestamp") as job:
        job.feed([("/", datetime(2024, 1, 1, 9, 0, second)) for second in (5, 50)]).step()
        assert job.output() == []
        job.feed([{"page": "/", "time": datetime(2024, 1, 1, 9, 1, 10)}]).step()
        assert job.batches() == {0: [], 1: [], 2: [], 3: [(2,)]}


def test_a_script_is_submitted_as_to_spark(tmp_path, inbox):
    (inbox / "a").write_text("x\nx\n")
    options = "--drain --master local[2] --packages a:b:1 --driver-memory=1g --name counts"
    assert printed_by(tmp_path, SCRIPT, *options.split()) == ["counts 0 ('x', 2)"]


def test_a_script_is_explained_and_not_run(tmp_path, inbox):
    done = run_script(tmp_path, SCRIPT, "--conf", "dstreams.explain=true", "--master", "inline")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Stage" in done.stdout
