"""Rows, sessions, and what importing them costs."""

import pickle

import pytest

from dstreams import SparkConf, SparkContext
from dstreams.sql.context import HiveContext, SQLContext
from dstreams.sql.row import Row
from dstreams.sql.session import SparkSession

HEAVY = ["polars", "sqlglot", "pyarrow", "pandas", "numpy"]


def test_a_row_is_a_tuple_with_names():
    row = Row(b=1, a=[Row(c=2)])
    assert (row.b, row["b"], row[0], row[:1], row.__fields__) == (1, 1, 1, (1,), ["b", "a"])
    assert "a" in row
    assert repr(pickle.loads(pickle.dumps(row))) == "Row(b=1, a=[Row(c=2)])"
    assert row.asDict(recursive=True) == {"b": 1, "a": [{"c": 2}]}
    with pytest.raises(AttributeError, match="no field 'z'"):
        _ = row.z
    with pytest.raises(RuntimeError, match="cannot be changed"):
        row.b = 2


def test_a_row_of_names_makes_rows():
    person = pickle.loads(pickle.dumps(Row("name", "age")))
    assert repr(person) == "<Row('name', 'age')>"
    assert repr(person("Ada", 36)) == "Row(name='Ada', age=36)"
    with pytest.raises(ValueError, match="has 2 fields"):
        person("Ada")


def test_rows_keep_their_names_through_a_shuffle(sc):
    pairs = sc.range(6, numSlices=3).map(lambda n: (Row(odd=n % 2), Row(n=n)))
    sums = pairs.reduceByKey(lambda a, b: Row(n=a.n + b.n)).collect()
    assert {key.odd: value.n for key, value in sums} == {0: 6, 1: 9}


def test_the_handles_share_one_context_and_stop_it():
    builder = SparkSession.builder.master("inline").appName("a").enableHiveSupport()
    with builder.config(conf=SparkConf().set("x", 1)).config("y", True).getOrCreate() as spark:
        sc = spark.sparkContext
        assert (sc.appName, spark.conf.get("x"), spark.conf.get("y")) == ("a", "1", "true")
        assert spark is SparkSession(sc) is SparkSession.getActiveSession()
        assert spark is SQLContext(sc).sparkSession is HiveContext(sc).sparkSession
        assert spark is SparkSession.builder.getOrCreate()
    assert SparkSession.getActiveSession() is None
    assert SparkContext.active() is None


def test_imports_and_handles_load_nothing_heavy(run):
    run(f"""
        import sys
        from pyspark.sql import *
        from pyspark.sql.functions import *
        from pyspark.sql.types import *
        from pyspark.sql.window import Window

        def heavy(_):
            return Row(names=sorted(sys.modules.keys() & set({HEAVY})))

        StructType([StructField("a", StringType())]).add("b", LongType())
        spark = SparkSession.builder.getOrCreate()
        SQLContext(spark.sparkContext)
        assert spark.sparkContext.range(1).map(heavy).first() == heavy(0) == ([],)
    """)


def test_queries_need_no_extra(run):
    source = """
        from pyspark.sql import *
        from pyspark.sql.functions import *

        spark = SparkSession.builder.getOrCreate()
        frame = spark.sparkContext.parallelize([Row(a=1), Row(a=2)]).toDF().repartition(2)
        DataFrame.plus_one = lambda self: self.select(col("n") + 1)
        print(spark.sql("select sum(a) n from {f}", f=frame).plus_one().collect())
    """
    assert run(source, hidden=["pandas", "pyarrow"]).stdout == "[Row((n + 1)=4)]\n"


def test_machine_learning_names_import_and_fail_when_used(run):
    done = run("""
        import pyspark.ml.tuning
        from pyspark.ml import Pipeline, Transformer
        from pyspark.ml.feature import *
        from pyspark.ml.param.shared import HasInputCol
        from pyspark.mllib.linalg import Vectors

        class Mine(Transformer, HasInputCol): ...

        for use in (Pipeline, Mine, lambda: Vectors.dense(1), pyspark.ml.tuning.CrossValidator):
            try:
                use()
            except NotImplementedError as error:
                print(error)
    """)
    assert done.stdout.count("scikit-learn") == 4
    assert "pyspark.mllib.linalg.Vectors is part of" in done.stdout
