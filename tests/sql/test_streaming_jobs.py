import gc

from dstreams.compat.functions import deferred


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
    def after(batches):
        for n in batches:
            frame = spark.createDataFrame([(n, "a")] * 100, ["n", "s"])
            frame.alias(f"a{n}").alias("b").select(
                deferred("udf")(len)("s")
            ).createOrReplaceTempView("t")
            assert spark.sql("select count(*) from t").first() == (100,)
        gc.collect()
        homes = [str(type(thing).__module__) for thing in gc.get_objects()]
        return sum(home.startswith(("sqlglot", "polars", "dstreams.sql")) for home in homes)

    after(range(20))
    early = after([20])
    after(range(21, 40))
    assert after([40]) == early
