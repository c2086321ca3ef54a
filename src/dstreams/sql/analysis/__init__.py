"""Builds plans: resolves names, and gives aggregates, windows and subqueries their nodes."""
