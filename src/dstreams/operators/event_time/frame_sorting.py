"""The former home of these names."""

from dstreams.operators.event_time.watermarks.frame_splitting import FrameSplitter as FrameSorter

__all__ = ["FrameSorter"]
