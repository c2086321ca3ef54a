"""The ways to run a translated tree.

Each has `accepts(tree)`, and `run(chunks, run)`. Polars' `run` returns the chunks that it leaves.
"""
