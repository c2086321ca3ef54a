"""Spark's rules for values, over whole columns. A value that has no answer becomes null."""
