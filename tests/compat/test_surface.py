"""Compares public names and signatures with a real PySpark. docs/pyspark.md must list each gap."""

import json
import re
from pathlib import Path

from dstreams import RDD, SparkContext
from dstreams.rdd import jvm_only

MANUAL = Path(__file__).parents[2] / "docs" / "pyspark.md"

# For each name, the parameters as [name, kind, default], where only plain defaults are spelled out.
SURVEY = """
import inspect, json, pyspark, pyspark.statcounter, pyspark.streaming

def default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return repr(value) if isinstance(value, (int, float, str)) else "optional"

def parameters(member):
    if not callable(member):
        return None
    found = inspect.signature(member).parameters.values()
    return [[p.name, p.kind.name, default(p.default)] for p in found if p.name != "self"]

made_by_users = [pyspark.SparkContext, pyspark.SparkConf, pyspark.streaming.StreamingContext]
others = [
    pyspark.RDD, pyspark.RDDBarrier, pyspark.streaming.DStream, pyspark.TaskContext,
    pyspark.SparkFiles, pyspark.StatusTracker, pyspark.Broadcast, pyspark.statcounter.StatCounter,
]
surface = {f"pyspark.{name}": None for name in pyspark.__all__}
for cls in made_by_users + others:
    names = [name for name in dir(cls) if not name.startswith("_")]
    for name in names + ["__init__"] * (cls in made_by_users):
        surface[f"{cls.__name__}.{name}"] = parameters(getattr(cls, name))
print(json.dumps(surface))
"""


def accepts(ours, theirs):
    """Whether every call that fits PySpark's signature means the same under ours."""
    if ours is None or theirs is None:
        return ours is theirs
    if len(ours) < len(theirs):
        return False
    for (name, kind, default), (their_name, their_kind, their_default) in zip(
        ours, theirs, strict=False
    ):
        if (name, kind) != (their_name, their_kind) or their_default not in (default, "required"):
            return False
    return all(default != "required" or "VAR" in kind for _, kind, default in ours[len(theirs) :])


def listed_gaps():
    section = MANUAL.read_text().partition("## Unsupported")[2].partition("\n## ")[0]
    return set(re.findall(r"`([\w.]+)`", section))


def test_every_gap_is_in_the_manual(real_python, start, output_of):
    real = start([real_python, "-c", SURVEY])
    assert real.finish() == 0, real.err
    theirs, ours = json.loads(real.out), json.loads(*output_of(SURVEY))
    assert len(theirs) > 250
    gaps = {name for name in theirs if name not in ours or not accepts(ours[name], theirs[name])}
    assert gaps - listed_gaps() == set()


def test_every_refusal_is_in_the_manual():
    refusals = {
        f"{cls.__name__}.{name}"
        for cls in (RDD, SparkContext)
        for name, member in vars(cls).items()
        if isinstance(member, jvm_only.Refused)
    }
    assert refusals
    refusals |= {"RDD.getResourceProfile", "SparkContext.resources"}
    assert refusals - listed_gaps() == set()
