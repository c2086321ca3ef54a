"""Spark SQL and Structured Streaming: one logical plan, compiled to frames."""
