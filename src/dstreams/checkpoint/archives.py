"""Former names, until their users have moved."""

from dstreams.checkpoint.locations import open_store as open_archive
from dstreams.checkpoint.store import CheckpointStore as Archive
from dstreams.checkpoint.store import FolderStore as _LocalArchive
from dstreams.checkpoint.store import Vanished

__all__ = ["Archive", "Vanished", "_LocalArchive", "open_archive"]
