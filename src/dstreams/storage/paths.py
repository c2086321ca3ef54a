"""The paths that users give."""

import glob
import os
import re

_SCHEME = re.compile(r"([a-zA-Z][\w+.-]+)://")
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")
_COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{]*\})")


def local_path(path: str | os.PathLike[str]) -> str:
    """An absolute path, from a path or a file: URL."""
    text = re.sub(r"^file:(//)?", "", os.fspath(path))
    if scheme := _SCHEME.match(text):
        raise ValueError(f"{scheme[1]}:// is not supported. Give a path on this machine.")
    if not text:
        raise ValueError("The path is empty. Give a file or a folder.")
    return os.path.abspath(text)


def split_patterns(patterns: str | os.PathLike[str]) -> list[str]:
    """Absolute patterns, from a list with commas between them."""
    text = os.fspath(patterns)
    parts = [text] if os.path.exists(text) else _COMMA_OUTSIDE_BRACES.split(text)
    return [local_path(part) for part in parts]


def is_hidden(name: str) -> bool:
    """By Hadoop's convention, such a file is not data, or not yet."""
    return name.startswith((".", "_"))


def expand(pattern: str) -> list[str]:
    """The paths that match a pattern with `*`, `?`, `[ab]` and `{a,b}`, hidden ones left out."""
    if os.path.exists(pattern):
        return [pattern]
    if braces := _ALTERNATIVES.search(pattern):
        before, after = pattern[: braces.start()], pattern[braces.end() :]
        return [path for word in braces[1].split(",") for path in expand(before + word + after)]
    return sorted(path for path in glob.glob(pattern) if not is_hidden(os.path.basename(path)))


def files_at(path: str) -> list[str]:
    """A file, or the visible files directly inside a folder."""
    if not os.path.isdir(path):
        return [path]
    with os.scandir(path) as entries:
        return sorted(e.path for e in entries if e.is_file() and not is_hidden(e.name))
