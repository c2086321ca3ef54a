"""The former home of these names."""

from dstreams.operators.event_time.windows.frame_totals import FrameTotals

__all__ = ["FrameTotals"]
