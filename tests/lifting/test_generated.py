"""Generated pipelines give the same values, types, order, errors and dead letters when lifted."""

import sys

from lifting.compare import compare

from dstreams.pipeline.lifting.kernels import WHITESPACE


def test_lifted_runs_match_plain_ones():
    ways = compare("quick", 10_000)
    assert ways["inlined"] > 4000
    assert ways["polars"] > 400
    assert ways["fell back"] > 2000


def test_polars_is_told_the_whitespace_of_this_python():
    assert set(WHITESPACE) == {c for c in map(chr, range(sys.maxunicode + 1)) if c.isspace()}
