"""Compares lifted with plain runs of generated pipelines.

For a long run: python tests/lifting/compare.py --examples 1000000 --seed 1
"""

import argparse
import copy
import random
import resource
import sys
import warnings
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from dstreams.engine.grouping import CombineFully, CombinePartly, group
from dstreams.lifting import policy
from dstreams.lifting.backends import history
from dstreams.lifting.backends.polars.backend import PolarsBackend
from dstreams.lifting.options import Lifting
from dstreams.lifting.runs import LiftingRunner
from dstreams.pipeline import loops, steps
from dstreams.pipeline.flow import Flow, Portion
from dstreams.pipeline.loops import Link, Runner
from dstreams.pipeline.rejects import Rejects, traced
from dstreams.sites import Site
from dstreams.storage.lines import TextBlock

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from lifting.programs import PRELUDE, program, records

# With so little memory, each chunk is a batch of its own.
FORCED = LiftingRunner(Lifting(is_forced=True, memory_limit=0))
# The only reasons for which a generated pipeline may not be lifted.
LIMITS = ("too many branches", "stage too long", "which later code could change")


def steps_of(generated):
    namespace = {"__name__": __name__}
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


def outcome(pipeline, parts, lifting, keeps_letters, is_grouping=False):
    """As text, which tells 1 from True and 1.0, and 0.0 from -0.0, and finds NaN equal to itself.

    Each of the parts is a partition. A combiner's results go through a shuffle.
    """
    results, error = [], None
    links = [Link(step, Rejects() if keeps_letters else None, lifting) for step in pipeline]
    is_combining = isinstance(pipeline[-1], steps.Combiner)
    task = SimpleNamespace(link=lambda _: links[-1], budget=lambda: SimpleNamespace(is_spent=bool))
    try:
        for chunks in parts:
            flow = Flow(traced(chunks, "line {}".format))
            for link in links[: len(links) - is_combining]:
                flow.add(link)
            if is_combining:
                combined = CombinePartly(pipeline[-1]).run(task, 0, [flow])
                results += map(copy.copy, combined.chunks())
            elif is_grouping:
                results += flow.groups(pipeline[-1].site, Portion(count=1))
            else:
                results.extend(flow.rows())
        if is_combining and pipeline[-1].create is None:
            results = list(CombineFully(pipeline[-1]).run(task, 0, [Flow(results)]).rows())
        elif is_combining:
            results = list(map(list, results))
        elif is_grouping:
            results = list(group(task, [iter(results)], pipeline[-1].site))
    except Exception as raised:
        # Every error that a user's function raises has a note, so no other passes unseen.
        error = type(raised), str(raised), raised.__notes__, raised.__context__
    shown = None if error and (is_combining or is_grouping) else results
    return repr((shown, error or [link.rejects for link in links]))


def as_block(lines):
    """As if read from a file. Half a surrogate pair becomes invalid UTF-8."""
    return TextBlock("\n".join(map(str, lines)).encode(errors="surrogatepass"))


class Witness:
    """Sees whether records reach the user's functions, and whether Polars takes any."""

    def __init__(self):
        self.has_fallen_back = self.has_used_polars = self.allows_polars = False

    def watching(self, loop):
        def noted(stretches, links):
            for stretch in stretches:
                self.has_fallen_back |= any(link.runner is FORCED for link in links)
                yield stretch

        return lambda stretches, links, *rest: loop(noted(stretches, links), links, *rest)

    def watching_polars(self, combine):
        def watched(*arguments):
            made = combine(*arguments) if self.allows_polars else None
            self.has_used_polars |= made is not None
            return made

        return watched


def compare(seed, examples, per_pipeline=40, polars_share=0.3):
    """Return how the examples were run. Raise at the first whose outcomes differ.

    An example is a pipeline with one or two chunks of records. Polars may try a share of them, and
    in the others the loop gets what it would have taken.
    """
    seen, witness = Counter(), Witness()
    with (
        mock.patch.object(loops, "rows", witness.watching(loops.rows)),
        mock.patch.object(loops, "combine", witness.watching(loops.combine)),
        mock.patch.object(
            PolarsBackend, "_combine", witness.watching_polars(PolarsBackend._combine)
        ),
        mock.patch.object(history, "_LONGEST_PAUSE", 0),
    ):
        for number in range(examples // per_pipeline):
            _compare_program(f"{seed}/{number}", seen, witness, per_pipeline, polars_share)
    return seen


def _compare_program(seed, seen, witness, examples, polars_share):
    generated, rng = program(seed), random.Random(seed)
    pipeline = steps_of(generated)
    start = 0 if generated.barrier is None else generated.barrier + 1
    refusal = policy.LiftPlan(pipeline[start:]).translation.refusal
    if start and not refusal:
        assert policy.LiftPlan(pipeline).resumption(pipeline, FORCED.lifting) == start
    assert refusal is None or any(limit in str(refusal) for limit in LIMITS), (
        f"{refusal}\n{generated.source}"
    )
    seen["pipelines past a limit" if refusal else "pipelines lifted whole"] += 1
    for _ in range(examples):
        shape = as_block if generated.input != "tuple" and rng.random() < 0.5 else list
        sizes = rng.choice([[1], [1], [1], [2], [1, 1]])
        parts = [[shape(records(rng, generated.input)) for _ in range(size)] for size in sizes]
        keeps_letters = rng.random() < 0.5
        expected = outcome(pipeline, parts, Runner(), keeps_letters, generated.is_grouping)
        witness.has_fallen_back = witness.has_used_polars = False
        witness.allows_polars = rng.random() < polars_share
        got = outcome(pipeline, parts, FORCED, keeps_letters, generated.is_grouping)
        assert got == expected, f"{seed}\n{generated.source}\n{parts!r:.2000}\n{expected}\n{got}"
        is_lifted = not witness.has_fallen_back
        seen["polars" if witness.has_used_polars else "inlined" if is_lifted else "fell back"] += 1


if __name__ == "__main__":
    # A generated function may ask for any amount of memory. It then raises, lifted or not.
    resource.setrlimit(resource.RLIMIT_DATA, (5 << 30, 5 << 30))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=20_000)
    parser.add_argument("--seed", default="0")
    parser.add_argument("--per-pipeline", type=int, default=40)
    parser.add_argument("--polars-share", type=float, default=0.3)
    print(dict(compare(**vars(parser.parse_args()))))
