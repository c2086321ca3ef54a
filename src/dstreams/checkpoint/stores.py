"""Former names, until their users have moved."""

from dstreams.checkpoint.locations import open_writer as open_store
from dstreams.checkpoint.writer import FolderWriter as LocalStore

__all__ = ["LocalStore", "open_store"]
