"""Stored instances of a class from inside a function follow its edits."""

import textwrap

import pytest
from support.scripts import printed_by

SCRIPT = """
import collections, dataclasses, enum
from dstreams import SparkContext, StreamingContext
{above}
def main():
    Colour = enum.Enum("Colour", "{colours}")
    Size = collections.namedtuple("Size", "{sides}")

    @dataclasses.dataclass(frozen=True, slots=True)
    class Key:
        colour: Colour
        size: Size
{inside}
    ssc = StreamingContext(SparkContext("{master}"), 1)
    ssc.checkpoint("checkpoint", resume=True)
    numbers = ssc.queueStream([[1]] * {batches})
    pairs = numbers.map(lambda n: (Key(Colour.RED, Size(x=1, y=2)), Meter(n)))
    # This function names no class.
    meters = pairs.updateStateByKey(lambda new, old: (old or []) + new, name="meters")
    meters.flatMap(lambda pair: [(pair[0].colour.name, m.price()) for m in pair[1]]).foreachRDD(
        lambda rdd: print(rdd.collect())
    )
    ssc.drain()

main()
"""
OLD = """
@dataclasses.dataclass
class Meter:
    n: int
    def price(self): return self.n * 10
"""
NEW = """
@dataclasses.dataclass
class Meter:
    n: int
    fee: int = 5
    def price(self): return self.n * 20 + self.fee
"""


@pytest.mark.parametrize(
    ("master", "is_moved"), [("inline", False), ("local[2]", False), ("local[1]", True)]
)
def test_local_classes_are_edited(tmp_path, master, is_moved):
    def run(meter, is_moved, **parts):
        above, inside = (meter, "") if is_moved else ("", textwrap.indent(meter, "    "))
        script = SCRIPT.format(master=master, above=above, inside=inside, **parts)
        return printed_by(tmp_path, script)

    assert run(OLD, False, colours="RED", sides="x y", batches=1) == ["[('RED', 10)]"]
    printed = run(NEW, is_moved, colours="BLUE RED", sides="x y", batches=2)
    assert printed == ["[('RED', 25), ('RED', 25)]"]
