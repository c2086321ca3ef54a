"""Random values. As in Spark, each action on a DataFrame sees the same ones."""

import hashlib
import uuid
from typing import Any

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.table import scalar


@scalar("seeded", varies=True, internal=True)
def seeded(context: Context, name: str, seed: int) -> Typed:
    """The analyser gives each `rand()`, `randn()` and `uuid()` a seed of its own."""

    def draw(rows: pl.Series, salts: pl.Series) -> pl.Series:
        key = seed ^ salts[0]
        if name == "uuid":
            return pl.Series([_uuid(key, row) for row in rows], dtype=pl.String)
        return pl.Series(_normal(key, rows) if name == "randn" else _uniform(key, rows))

    kind = t.STRING if name == "uuid" else t.DOUBLE
    values = context.batches(draw, [context.row_id(), context.salt()], kind)
    return Typed(values, kind, name=f"{'rand' if name == 'random' else name}()")


def _uuid(key: int, row: int) -> str:
    digest = hashlib.blake2b(b"%d %d" % (key, row), digest_size=16).digest()
    return str(uuid.UUID(bytes=digest, version=4))


def _uniform(key: int, rows: pl.Series) -> Any:
    """SplitMix64, which can give the number at any place of its sequence."""
    bits = rows.to_numpy().astype("uint64") * 0x9E3779B97F4A7C15 + key % 2**64
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return ((bits ^ (bits >> 31)) >> 11) / 2**53


def _normal(key: int, rows: pl.Series) -> Any:
    import numpy as np

    radius = np.sqrt(-2 * np.log1p(-_uniform(key, rows)))
    return radius * np.cos(2 * np.pi * _uniform(key >> 64 ^ key, rows))
