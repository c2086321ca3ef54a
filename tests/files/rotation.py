"""The ways in which logs are rotated."""

import gzip
import os
import shutil


def by_rename(path, target):
    path.rename(target)
    path.touch()


def by_copy(path, target):
    shutil.copyfile(path, target)
    os.truncate(path, 0)


def compress(path):
    packed = path.with_name(path.name + ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    shutil.copystat(path, packed)
    path.unlink()


def by_rename_and_gzip(path, target):
    by_rename(path, target)
    compress(target)


def by_copy_and_gzip(path, target):
    by_copy(path, target)
    compress(target)


def save_again(path, text):
    """As an editor or rsync does: a new file takes the name."""
    draft = path.with_name(".draft")
    draft.write_text(text)
    draft.replace(path)


WAYS = [by_rename, by_copy, by_rename_and_gzip, by_copy_and_gzip]
