"""Runs a tree as one generated Python loop, with the functions inlined."""
