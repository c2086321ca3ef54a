"""Reads users' functions, and runs them inlined or on Polars with the results that Python gives.

Lifted code only ever computes on plain data, so running it has no effect but its result. Whenever
it is unsure or anything raises, the records go to the user's own functions instead.
"""
