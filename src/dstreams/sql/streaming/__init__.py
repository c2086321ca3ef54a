"""Structured Streaming: a plan with stream leaves, run as a graph of frame operators."""
