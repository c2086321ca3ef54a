"""Stages, scheduling, shuffle, blocks and recovery. Knows nothing of time or streams."""
