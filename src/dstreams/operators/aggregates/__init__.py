"""Aggregates by key, for rows and frames."""
