"""Opens the checkpoint in a folder or at a URL. Only a URL makes it import fsspec."""

from dstreams.checkpoint.store import CheckpointStore, FolderStore
from dstreams.checkpoint.writer import CheckpointWriter, FolderWriter
from dstreams.storage.paths import local_path


def open_store(location: str) -> CheckpointStore:
    if not _is_remote(location):
        return FolderStore(local_path(location))
    from dstreams.checkpoint.remote.store import ObjectStore

    return ObjectStore(location)


def open_writer(location: str, scratch: str, is_cluster: bool = False) -> CheckpointWriter:
    if not _is_remote(location):
        return FolderWriter(local_path(location))
    from dstreams.checkpoint.remote.cluster_writer import ClusterWriter
    from dstreams.checkpoint.remote.writer import RemoteWriter

    return (ClusterWriter if is_cluster else RemoteWriter)(location, scratch)


def _is_remote(location: str) -> bool:
    """Wider than `is_url`, so that a chain of URLs is refused and not taken for a folder."""
    return "://" in location and not location.startswith("file:")
