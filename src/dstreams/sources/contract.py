"""The public names of the contract of a source."""

from dstreams.streaming.source import Amount, Source, SourceContext

__all__ = ["Amount", "Source", "SourceContext"]
