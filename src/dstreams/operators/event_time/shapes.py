"""The former home of these names."""

from dstreams.operators.event_time.windows.shapes import Fixed, Session, Shape

__all__ = ["Fixed", "Session", "Shape"]
