"""The former home of `with_optional_time`."""

from dstreams.api.callbacks import with_optional_time

__all__ = ["with_optional_time"]
