"""The former home of these names."""

from dstreams.api.dstream import FrameStream, frames_of_input

__all__ = ["FrameStream", "frames_of_input"]
