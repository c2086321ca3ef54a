"""Keyed state: tables in the workers, each a cache of a log of changes."""
