"""Spark's own hashes of values, and the usual digests of bytes."""

import hashlib
import zlib

import polars as pl

from dstreams.sql import types as t
from dstreams.sql.compiler import Context, Typed
from dstreams.sql.functions.coercion import is_ordered, wrong_types
from dstreams.sql.functions.kernel_calls import computed
from dstreams.sql.kernels.series import each
from dstreams.sql.table import scalar

_SHA2 = {0: "sha256", 224: "sha224", 256: "sha256", 384: "sha384", 512: "sha512"}


@scalar("hash", "xxhash64", py="*cols", own_nulls=True)
def _hash(context: Context, first: Typed, *others: Typed) -> Typed:
    from dstreams.sql.kernels.hashing import hash_columns

    values = [first, *others]
    if not all(is_ordered(value.type) for value in values):
        raise wrong_types(context, *values)
    bits, kind = (32, t.INT) if context.function == "hash" else (64, t.LONG)
    inputs = [value.expr for value in values]
    return Typed(context.batches(lambda *c: hash_columns(list(c), bits), inputs, kind), kind)


@scalar("md5", "sha", "sha1", py="col", takes=[t.BINARY])
def _digest(context: Context, data: Typed) -> Typed:
    digest = hashlib.md5 if context.function == "md5" else hashlib.sha1

    def text(value: bytes) -> str:
        return digest(value, usedforsecurity=False).hexdigest()

    return computed(context, lambda values: each(text, pl.String, values), [data], t.STRING)


@scalar("sha2", py="col, numBits:lit", takes=[t.BINARY, t.INT])
def _sha2(context: Context, data: Typed, size: Typed) -> Typed:
    def text(value: bytes, bits: int) -> str | None:
        return hashlib.new(_SHA2[bits], value).hexdigest() if bits in _SHA2 else None

    return computed(
        context, lambda *c: each(text, pl.String, *c), [data, size], t.STRING, None, True
    )


@scalar("crc32", py="col", takes=[t.BINARY])
def _crc32(context: Context, data: Typed) -> Typed:
    return computed(context, lambda values: each(zlib.crc32, pl.Int64, values), [data], t.LONG)
