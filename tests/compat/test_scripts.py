"""The habits of real scripts, and the errors that they get."""

import sys

import pytest

LIMIT = 25


def test_every_module_path_works_on_the_driver_and_in_a_worker(output_of):
    assert output_of("""
        import importlib
        import pyspark
        from dstreams.compat.modules import MODULES

        def load(table):
            for module, names in table.items():
                for name in names:
                    getattr(importlib.import_module(module), name)
            return True

        sc = pyspark.context.SparkContext("local")
        print(load(MODULES), sc.parallelize([MODULES]).map(load).first())
        print(pyspark.core.rdd.RDD is pyspark.RDD, pyspark.__version__ == sc.version)
        print(hasattr(pyspark, "absent"), hasattr(pyspark.rdd, "absent"))
    """) == ["True True", "True True", "False False"]


def test_a_script_in_the_usual_style(output_of, tmp_path):
    (tmp_path / "beside.py").write_text("from pyspark import TaskContext\nSCALE = 10\n")
    assert output_of("""
        import os
        os.environ["PYSPARK_SUBMIT_ARGS"] = "--packages a:b:1 --master local[2] pyspark-shell"
        import findspark
        findspark.init("/no/such/spark")
        from collections import namedtuple
        from pyspark import *
        from pyspark.streaming import *
        from pyspark.streaming.kafka import KafkaUtils
        from pyspark.streaming.flume import FlumeUtils
        import beside

        Point = namedtuple("Point", "x y")

        class Box:
            def __init__(self, point):
                self.point = point

        conf = SparkConf().set("spark.executor.extraJavaOptions", "-Xss4m")
        sc = SparkContext(conf=conf, serializer=MarshalSerializer())
        sc.setLogLevel("WARN")
        boxes = sc.range(2).map(lambda n: Box(Point(n, n * beside.SCALE))).repartition(1)
        boxes.foreach(lambda box: print("task", box.point))
        print(sc.master, [isinstance(box, Box) for box in boxes.collect()])
        try:
            FlumeUtils.createStream(None, "", 0)
        except NotImplementedError as error:
            print("JVM" in str(error))
    """) == ["task Point(x=0, y=0)", "task Point(x=1, y=10)", "local[2] [True, True]", "True"]


def test_a_plain_job_loads_nothing_heavy(output_of):
    assert output_of("""
        from pyspark import SparkContext
        from pyspark.streaming import StreamingContext

        def heavy(_=None):
            import sys
            return sorted({"polars", "fsspec", "numpy", "sqlglot", "asyncio"} & set(sys.modules))

        print(SparkContext("local").textFile(__file__).map(heavy).first(), heavy())
    """) == ["[] []"]


def test_the_repl(start):
    repl = start([sys.executable, "-i", "-q"])
    repl.process.stdin.write(
        "import dstreams.compat; dstreams.compat.install()\n"
        "from pyspark import SparkContext, TaskContext\n"
        "sc = SparkContext.getOrCreate()\n"
        "class Unit: size = 1\n\n"
        "sc.range(4).map(lambda n: Unit.size / n).sum()\n"
        "class Unit: size = 5\n\n"
        "sc.range(4, numSlices=2).map("
        "lambda n: Unit.size + TaskContext.get().partitionId()).sum()\n"
    )
    repl.process.stdin.close()
    assert (repl.finish(), repl.out) == (0, "22\n")
    assert "ZeroDivisionError" in repl.err


def test_install_after_another_pyspark_is_refused(launch, tmp_path):
    (tmp_path / "pyspark.py").touch()
    program = launch("import pyspark, dstreams.compat; dstreams.compat.install()", how="python")
    assert program.finish() == 1
    assert "restart the kernel" in program.err


@pytest.mark.parametrize("master", ["yarn", "spark://127.0.0.1:7077"])
def test_a_cluster_master_is_refused_and_can_be_overridden(launch, output_of, master):
    source = f"import pyspark; print(pyspark.SparkContext({master!r}).master)"
    program = launch(source)
    assert program.finish() == 1
    assert "dstreams run --master" in program.err
    assert output_of(source, "--master", "local") == ["local"]


@pytest.mark.parametrize("how", ["run", "drain", "python"])
@pytest.mark.parametrize(
    "action",
    [
        "sc.parallelize(lines).map(parse).reduceByKey(max).sortByKey().take(1)",
        "ssc.queueStream([lines]).map(parse).reduceByKey(max).pprint(); ssc.start()",
    ],
)
def test_an_error_in_a_lambda_is_short(launch, how, action):
    program = launch(
        f"""
        from dstreams import SparkContext, StreamingContext
        sc = SparkContext("local[2]")
        ssc = StreamingContext(sc, 0.05)
        lines = ["1", "oops" + "!" * 9999]
        parse = lambda line: (line, int(line[:4]))
        {action}
        ssc.awaitTermination()
        """,
        how=how,
    )
    assert program.finish() == 1
    assert len(program.err.splitlines()) <= LIMIT, program.err
    assert len(program.err) < 3000
    for part in ("int(line[:4])", "ValueError", "Raised by map at", "job.py:7", "record 'oops!"):
        assert part in program.err
    assert "^" not in program.err.partition("int(line[:4])")[2]
    assert ("In the batch of" in program.err) == ("queueStream" in action)


def test_an_error_deep_in_a_library_is_short(launch):
    program = launch("""
        import ast, json, pyspark
        def parse(text):
            try:
                return json.loads(text)
            except ValueError:
                return ast.literal_eval(text)
        pyspark.SparkContext("local").parallelize(["[[[x]]]"]).map(lambda t: parse(t)).collect()
    """)
    assert program.finish() == 1
    assert len(program.err.splitlines()) <= LIMIT, program.err
    for part in ("json.loads(text)", "JSONDecodeError", "literal_eval(text)", "malformed node"):
        assert part in program.err


@pytest.mark.parametrize(
    ("use", "named", "fix"),
    [
        ("lambda n: lock.locked()", "`lock`", "foreachPartition"),
        ("lambda n: database.execute('')", "`database`", "foreachPartition"),
        ("Writer().write", "`self.guard`", "foreachPartition"),
        ("lambda n: Pool.shared", "`Pool.shared`", "foreachPartition"),
        ("lambda n: sc.range(n)", "`sc`", "outside it"),
        ("lambda n: numbers.count()", "`numbers`", "broadcast"),
    ],
)
def test_an_unpicklable_variable_is_named(launch, use, named, fix):
    program = launch(f"""
        import pyspark, sqlite3, threading
        lock, database = threading.Lock(), sqlite3.connect(":memory:")
        class Writer:
            def __init__(self): self.guard = lock
            def write(self, n): pass
        class Pool:
            shared = database
        sc = pyspark.SparkContext("local")
        numbers = sc.range(3)
        numbers.foreach({use})
    """)
    assert program.finish() == 1
    assert len(program.err.splitlines()) <= LIMIT
    for part in ("foreach at", named, fix):
        assert part in program.err


def test_driver_functions_may_hold_anything_under_checkpointing(output_of):
    assert output_of(
        """
        import threading
        from pyspark import SparkContext
        from pyspark.streaming import StreamingContext
        ssc = StreamingContext(SparkContext("local[2]"), 1)
        ssc.checkpoint("checkpoint")
        lock, blocked = threading.Lock(), ssc.sparkContext.parallelize([("b", True)])

        def show(rdd):
            with lock:
                print(sorted(rdd.collect()))

        hits = ssc.queueStream([[("a", 1), ("b", 2)]])
        hits.transform(lambda rdd: rdd.leftOuterJoin(blocked)).foreachRDD(show)
        ssc.start()
        ssc.awaitTermination()
        """,
        how="drain",
    ) == ["[('a', (1, None)), ('b', (2, True))]"]
