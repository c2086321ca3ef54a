"""Names import from every module that PySpark exports them from."""

import json

# For the modules in the arguments: the public classes and functions that each has from another.
REEXPORTS = """
import importlib, json, sys, typing

print(json.dumps({
    module: [
        name for name, value in vars(importlib.import_module(module)).items()
        if not name.startswith("_") and not isinstance(value, typing.TypeVar)
        and getattr(value, "__module__", "").startswith("pyspark") and value.__module__ != module
    ]
    for module in sys.argv[1:]
}))
"""
MODULES = """
    accumulators broadcast conf context core.context core.rdd errors files profiler rdd resource
    resultiterable serializers statcounter status storagelevel streaming streaming.context
    streaming.dstream streaming.kinesis streaming.listener streaming.util taskcontext util"""


def test_every_name_in_the_table_resolves(output_of):
    source = """
        from dstreams.compat.names import MODULES
        import dstreams

        for module in MODULES:
            exec(f"from {module} import *")
        from pyspark.context import RDD, StorageLevel
        from pyspark.streaming.context import DStream, SparkConf
        for found in (RDD, StorageLevel, DStream, SparkConf):
            print(found is getattr(dstreams, found.__name__))
    """
    assert output_of(source) == ["True"] * 4


def test_what_pyspark_reexports_imports(real_python, start, output_of):
    modules = ["pyspark", *(f"pyspark.{name}" for name in MODULES.split())]
    real = start([real_python, "-c", REEXPORTS, *modules])
    assert real.finish() == 0, real.err
    found = json.loads(real.out)
    pairs = [(module, name) for module in found for name in found[module]]
    assert len(pairs) > 200
    source = f"""
        from importlib import import_module
        print([pair for pair in {pairs} if not hasattr(import_module(pair[0]), pair[1])])
    """
    assert output_of(source) == ["[]"]


def test_machinery_imports_and_refuses_to_run(launch):
    program = launch("from pyspark.rdd import ExternalMerger; print('imported'); ExternalMerger()")
    assert (program.finish(), program.out) == (1, "imported\n")
    assert "NotImplementedError: ExternalMerger" in program.err


def test_the_shell_gives_the_active_context(output_of):
    source = """
        from pyspark import SparkContext
        mine = SparkContext("inline")
        from pyspark.shell import sc, spark
        print(sc is mine is spark.sparkContext, sc.range(4).sum())
    """
    assert output_of(source) == ["True 6"]


def test_helpers(output_of):
    source = """
        from datetime import UTC, datetime
        from pyspark import keyword_only
        from pyspark.streaming.util import rddToFileName
        from pyspark.util import VersionUtils

        class Step:
            @keyword_only
            def __init__(self, size=1, name=""): ...

        print(Step(size=2)._input_kwargs, VersionUtils.majorMinorVersion("4.3.0-SNAPSHOT"))
        print(rddToFileName("out", "txt", datetime.fromtimestamp(1.0019, UTC)))
    """
    assert output_of(source) == ["{'size': 2} (4, 3)", "out-1001.txt"]


def test_any_name_of_an_unsupported_package_imports_and_refuses(output_of):
    source = """
        from pyspark.ml.feature.deeper import Tokenizer
        from pyspark.sql.functions import unheard_of
        from pyspark.sql.streaming import StatefulProcessor

        for name in (Tokenizer, unheard_of, StatefulProcessor):
            try:
                name()
            except NotImplementedError as error:
                print(error)
    """
    learning, function, streaming = output_of(source)
    assert learning.startswith("pyspark.ml.feature.deeper.Tokenizer is part of Spark's machine")
    assert "does not have pyspark.sql.functions.unheard_of" in function
    assert "applyInPandasWithState" in streaming


def test_a_plain_program_loads_sql_only_for_to_df(output_of):
    source = """
        import sys
        from dstreams import SparkContext

        with SparkContext("inline") as sc:
            counts = sc.parallelize("aba").map(lambda word: (word, 1)).reduceByKey(int.__add__)
            print(counts.count(), "dstreams.sql" in sys.modules)
            print(counts.toDF(["word", "n"]).columns)
    """
    assert output_of(source, how="python") == ["2 False", "['word', 'n']"]
