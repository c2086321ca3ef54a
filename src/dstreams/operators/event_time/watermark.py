"""The former home of this name."""

from dstreams.operators.event_time.watermarks.node import Watermark

__all__ = ["Watermark"]
