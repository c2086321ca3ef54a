"""The former home of these names."""

from dstreams.operators.event_time.watermarks.progress import Policy

__all__ = ["Policy"]
