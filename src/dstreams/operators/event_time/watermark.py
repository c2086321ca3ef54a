"""The former home of these names."""

from dstreams.operators.event_time.watermarks.node import MAX_AHEAD, MAX_JUMP, Watermark, policy

__all__ = ["MAX_AHEAD", "MAX_JUMP", "Watermark", "policy"]
