"""Runs plans on the engine."""
