"""Compares lifted with plain runs of generated pipelines.

For a long run: python tests/lifting/compare.py --examples 1000000 --seed 1
"""

import argparse
import random
import warnings
from collections import Counter, deque
from unittest import mock

from programs import PRELUDE, program, records

from dstreams.pipeline import loops, steps
from dstreams.pipeline.flow import Flow
from dstreams.pipeline.lifting.batching import Batcher
from dstreams.pipeline.lifting.plans import Patience, Plan
from dstreams.pipeline.loops import Lifting, Link
from dstreams.pipeline.rejects import Rejects, traced
from dstreams.pipeline.sites import Site
from dstreams.storage.lines import TextBlock

EXAMPLES_PER_PROGRAM = 20
FORCED = Lifting(is_on=True, is_forced=True, memory_limit=1 << 30)


def steps_of(generated):
    namespace = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        exec(PRELUDE_CODE, namespace)
        exec(generated.source, namespace)
    return [
        steps.Combiner(*namespace[name], Site(kind, "job.py", number))
        if kind == "Combiner"
        else getattr(steps, kind)(namespace[name], Site(kind, "job.py", number))
        for number, (kind, name) in enumerate(generated.steps)
    ]


PRELUDE_CODE = compile(PRELUDE, "prelude.py", "exec")


def outcome(pipeline, parts, lifting, keeps_letters):
    """As text, which tells 1 from True and 1.0, and 0.0 from -0.0, and finds NaN equal to itself.

    Each of the parts is a flow of its own. A combiner keeps its table from one to the next.
    """
    results, table, error = [], {}, None
    links = [Link(step, Rejects() if keeps_letters else None, lifting) for step in pipeline]
    is_combining = isinstance(pipeline[-1], steps.Combiner)
    try:
        for chunks in parts:
            flow = Flow(traced(chunks, "line {}".format))
            for link in links[: len(links) - is_combining]:
                flow.add(link)
            if is_combining:
                deque(flow.combine(links[-1], table, bool), maxlen=0)
            else:
                results.extend(flow.rows())
    except Exception as raised:
        error = type(raised), str(raised), getattr(raised, "__notes__", None), raised.__context__
    return repr((results, table, error or [link.rejects for link in links]))


def as_block(lines):
    """As if read from a file. Half a surrogate pair becomes invalid UTF-8."""
    return TextBlock("\n".join(map(str, lines)).encode(errors="surrogatepass"))


class Witness:
    """Sees whether records reach the user's functions, and whether Polars takes any."""

    def __init__(self):
        self.has_fallen_back = self.has_used_polars = False

    def watching(self, loop):
        def noted(stretches):
            for stretch in stretches:
                self.has_fallen_back = True
                yield stretch

        return lambda stretches, *rest, **named: loop(noted(stretches), *rest, **named)

    def watching_polars(self, combine):
        def watched(*arguments):
            self.has_used_polars |= (has_worked := combine(*arguments))
            return has_worked

        return watched


def compare(seed, examples):
    """Return how the examples were run. Raise at the first whose outcomes differ."""
    seen, witness = Counter(), Witness()
    with (
        mock.patch.object(loops, "rows", witness.watching(loops.rows)),
        mock.patch.object(loops, "combine", witness.watching(loops.combine)),
        mock.patch.object(Batcher, "_combine", witness.watching_polars(Batcher._combine)),
        mock.patch.object(Patience, "takes_chance", lambda _: True),
    ):
        for number in range(examples // EXAMPLES_PER_PROGRAM):
            _compare_program(f"{seed}/{number}", seen, witness)
    return seen


def _compare_program(seed, seen, witness):
    generated, rng = program(seed), random.Random(seed)
    pipeline = steps_of(generated)
    refusal = Plan(pipeline).translation.refusal
    assert refusal is None or "too many branches" in str(refusal), f"{refusal}\n{generated.source}"
    for _ in range(EXAMPLES_PER_PROGRAM):
        count = rng.choice([1, 1, 2])
        parts = [[records(rng, generated.input)] for _ in range(count)]
        if generated.input != "tuple" and rng.random() < 0.5:
            parts = [[as_block(lines)] for [lines] in parts]
        keeps_letters = rng.random() < 0.5
        expected = outcome(pipeline, parts, Lifting(), keeps_letters)
        witness.has_fallen_back = witness.has_used_polars = False
        got = outcome(pipeline, parts, FORCED, keeps_letters)
        assert got == expected, f"{seed}\n{generated.source}\n{parts!r:.2000}\n{expected}\n{got}"
        is_lifted = not witness.has_fallen_back
        seen["polars" if witness.has_used_polars else "inlined" if is_lifted else "fell back"] += 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=20_000)
    parser.add_argument("--seed", default="0")
    options = parser.parse_args()
    print(dict(compare(options.seed, options.examples)))
