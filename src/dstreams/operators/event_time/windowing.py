"""The former home of these names."""

from dstreams.operators.event_time.windows.spec import WindowSpec as Windowing

__all__ = ["Windowing"]
