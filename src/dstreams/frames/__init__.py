"""Schemas, keys and plans of Polars frames."""
