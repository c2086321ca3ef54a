"""Files named by fsspec URLs. fsspec is imported only when one is used."""

import contextlib
import glob
import posixpath
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from dstreams.errors import InputError

_URL = re.compile(r"(?!file:)[a-zA-Z][\w+.-]+://")


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def is_web(path: str) -> bool:
    """Such a URL names one file, whose server may know neither its size nor ranges of it."""
    return path.startswith(("http://", "https://"))


def file_name(path: str) -> str:
    """The last part of a path, or of a URL without its query and the URLs chained to it."""
    if is_url(path):
        path = (re.split("[?#]", path)[0] if is_web(path) else path).partition("::")[0]
    return posixpath.basename(path.rstrip("/"))


def inside(url: str, name: str) -> str:
    folder, link, rest = url.partition("::")
    return f"{folder.rstrip('/')}/{name}{link}{rest}"


def locate(url: str) -> tuple[Any, str]:
    """The fsspec file system, and the path within it."""
    import fsspec

    scheme = url.partition("://")[0]
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        raise InputError(f"{scheme}:// needs a package that is not installed. {error}") from None
    except ValueError:
        raise ValueError(f"fsspec knows no {scheme}:// URLs. Check the spelling.") from None
    system, path = fsspec.url_to_fs(url)
    # Listings are otherwise remembered for ever.
    system.invalidate_cache()
    return system, path


def make_folder(system: Any, path: str) -> None:
    """Make a folder where there are folders, and never a bucket."""
    # An object store's path begins with its bucket, not a slash. `makedirs` would create that.
    if path.startswith("/"):
        system.makedirs(path, exist_ok=True)


@contextlib.contextmanager
def open_for_reading(path: str) -> Iterator[BinaryIO]:
    """Open a URL or a local path."""
    if is_url(path):
        # Kept until the end, since some file systems close their files when they are dropped.
        system, inner = locate(path)
        with system.open(inner, "rb", **({"block_size": 0} if is_web(path) else {})) as file:
            yield file
    else:
        with open(path, "rb") as file:
            yield file


def sizes_at(url: str) -> dict[str, int] | None:
    """The files at a URL or pattern, or directly in its folders. None if nothing matches."""
    system, path = locate(url)
    if is_web(url):
        return {url: system.size(path) or 1}
    if system.exists(path):
        matches = [system.info(path)]
    else:
        matches = _visible(system.glob(path, detail=True).values()) if glob.has_magic(path) else []
    if not matches:
        return None
    return {
        _respelled(url, path, entry["name"]): entry["size"]
        for match in matches
        for entry in (
            _visible(system.ls(match["name"], detail=True))
            if match["type"] == "directory"
            else [match]
        )
        if entry["type"] != "directory"
    }


def is_hidden(name: str) -> bool:
    """By Hadoop's convention, such a file is not data, or not yet."""
    return name.startswith((".", "_"))


def _respelled(url: str, path: str, other: str) -> str:
    """The URL of `other`, given that of `path`. fsspec's own way would drop the host and user."""
    head, link, rest = url.partition("::")
    scheme, _, place = head.partition("://")
    place, path = place.rstrip("/"), path.rstrip("/")
    ending = posixpath.commonprefix([place[::-1], path[::-1]])[::-1]
    place = place.removesuffix(ending) + other.removeprefix(path.removesuffix(ending))
    return f"{scheme}://{place}{link}{rest}"


def _visible(entries: Any) -> list[Any]:
    shown = (entry for entry in entries if not is_hidden(file_name(entry["name"])))
    return sorted(shown, key=lambda entry: entry["name"])
