import gc

import pytest

from dstreams.compat.functions import deferred

pa = pytest.importorskip("pyarrow")
pytest.importorskip("sqlframe")


def test_sql_runs_on_the_batch_thread(run):
    done = run("""
        import threading
        from pyspark import Row, SparkContext
        from pyspark.sql import SparkSession
        from pyspark.streaming import StreamingContext

        ssc = StreamingContext(SparkContext(), 0.05)
        finished = threading.Event()

        def report(rdd):
            assert threading.current_thread() is not threading.main_thread()
            if rdd.isEmpty():
                return finished.set()
            rdd.map(lambda word: Row(word=word)).toDF().createOrReplaceTempView("words")
            top = SparkSession.builder.getOrCreate().sql("select mode(word) top from words")
            print(top.rdd.map(lambda row: row.top).collect())

        ssc.queueStream([list("aab"), list("bcc")]).foreachRDD(report)
        ssc.start()
        while not finished.is_set():
            ssc.awaitTermination(0.05)
        ssc.stop()
    """)
    assert (done.stdout, done.stderr) == ("['a']\n['c']\n", "")


def test_batches_leave_nothing_behind(spark):
    from dstreams.sql.duck.planner import planner

    def after(batches):
        for n in batches:
            frame = spark.createDataFrame([(n, "a")] * 100, ["n", "s"])
            frame.alias(f"a{n}").alias("b").select(
                deferred("udf")(len)("s")
            ).createOrReplaceTempView("t")
            assert spark.sql("select count(*) from t").first() == (100,)
        gc.collect()
        homes = [str(type(thing).__module__) for thing in gc.get_objects()]
        objects = sum(home.startswith(("sql", "dstreams.compat")) for home in homes)
        return objects, len(planner().name_to_sequence_id_mapping), pa.total_allocated_bytes()

    # Unused aliases go when the next one is made, so one batch follows each collection.
    after(range(20))
    early = after([20])
    after(range(21, 120))
    assert after([120]) == early
