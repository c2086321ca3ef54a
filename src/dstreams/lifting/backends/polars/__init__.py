"""Runs a tree on columns, for many records at once."""
