"""Exactly-once outputs, for `saveTo`."""

from dstreams.sinks.contract import Delivery, Sink
from dstreams.sinks.files import Files

__all__ = ["Delivery", "Files", "Sink"]
