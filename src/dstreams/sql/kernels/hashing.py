"""Murmur3 and XXH64 as Spark applies them, over NumPy arrays with a seed for each row."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

# A NumPy array of unsigned integers.
Words = Any
_P1, _P2, _P3, _P4, _P5 = np.array(
    [
        0x9E3779B185EBCA87,
        0xC2B2AE3D27D4EB4F,
        0x165667B19E3779F9,
        0x85EBCA77C2B2AE63,
        0x27D4EB2F165667C5,
    ],
    np.uint64,
)


def _rotated(words: Words, bits: int) -> Words:
    return (words << bits) | (words >> (words.itemsize * 8 - bits))


def _murmur3(data: Words, seeds: Words) -> Words:
    length = data.shape[1]
    aligned = length - length % 4
    words = np.ascontiguousarray(data[:, :aligned]).view("<u4")
    # Unlike the usual Murmur3, Spark mixes each of the last bytes in as a signed word.
    tail = data[:, aligned:].view(np.int8).astype(np.uint32)
    state = seeds
    for word in (*words.T, *tail.T):
        state = _rotated(state ^ _rotated(word * 0xCC9E2D51, 15) * 0x1B873593, 13) * 5 + 0xE6546B64
    state = state ^ length
    state = (state ^ state >> 16) * 0x85EBCA6B
    state = (state ^ state >> 13) * 0xC2B2AE35
    return state ^ state >> 16


def _round(state: Words | int, word: Words) -> Words:
    return _rotated(state + word * _P2, 31) * _P1


def _xxh64(data: Words, seeds: Words) -> Words:
    length = data.shape[1]
    words = np.ascontiguousarray(data[:, : length - length % 8]).view("<u8").T
    striped = length // 32 * 4
    state = seeds + _P5
    if striped:
        lanes = [seeds + _P1 + _P2, seeds + _P2, seeds, seeds - _P1]
        for index in range(striped):
            lanes[index % 4] = _round(lanes[index % 4], words[index])
        state = sum(_rotated(lane, bits) for lane, bits in zip(lanes, (1, 7, 12, 18), strict=True))
        for lane in lanes:
            state = (state ^ _round(0, lane)) * _P1 + _P4
    state = state + length
    for word in words[striped:]:
        state = _rotated(state ^ _round(0, word), 27) * _P1 + _P4
    rest = data[:, length - length % 8 :]
    if length % 8 >= 4:
        half = np.ascontiguousarray(rest[:, :4]).view("<u4")[:, 0].astype(np.uint64)
        state, rest = _rotated(state ^ half * _P1, 23) * _P2 + _P3, rest[:, 4:]
    for byte in rest.T.astype(np.uint64):
        state = _rotated(state ^ byte * _P5, 11) * _P1
    state = (state ^ state >> 33) * _P2
    state = (state ^ state >> 29) * _P3
    return state ^ state >> 32


def _mix(data: Words, seeds: Words) -> Words:
    """Hashes rows of bytes of one length. The seeds' width chooses the hash."""
    return (_murmur3 if seeds.itemsize == 4 else _xxh64)(data, seeds)


def _mix_bytes(values: list[bytes], seeds: Words) -> Words:
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    joined, starts = np.frombuffer(b"".join(values), np.uint8), np.cumsum(lengths) - lengths
    hashes = seeds.copy()
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        hashes[rows] = _mix(joined[starts[rows, None] + np.arange(length)], seeds[rows])
    return hashes


def _signed_bytes(whole: int) -> bytes:
    return whole.to_bytes((~whole if whole < 0 else whole).bit_length() // 8 + 1, signed=True)


def _mix_present(values: pl.Series, seeds: Words) -> Words:
    dtype = values.dtype
    if isinstance(dtype, pl.Struct):
        for field in values.struct.unnest():
            seeds = mix_column(field, seeds)
        return seeds
    if isinstance(dtype, pl.List):
        for index in range(values.list.len().to_numpy().max()):
            seeds = mix_column(values.list.get(index, null_on_oob=True), seeds)
        return seeds
    if dtype in (pl.String, pl.Binary):
        return _mix_bytes(values.cast(pl.Binary).to_list(), seeds)
    if isinstance(dtype, pl.Decimal):
        if (dtype.precision or 38) > 18:
            return _mix_bytes([_signed_bytes(whole) for whole in values.to_physical()], seeds)
        values = values.to_physical().cast(pl.Int64)
    numbers = values.to_physical().to_numpy()
    if dtype.is_float():
        # Adding zero makes -0.0 positive. Every NaN has the same hash.
        numbers = np.where(np.isnan(numbers), np.nan, numbers + 0)
    elif numbers.itemsize < 4:
        numbers = numbers.astype(np.int32)
    return _mix(np.ascontiguousarray(numbers).view(np.uint8).reshape(len(numbers), -1), seeds)


def mix_column(values: pl.Series, seeds: Words) -> Words:
    """The hash of each value from its row's seed. A null leaves the seed as it is."""
    hashes = seeds.copy()
    if values.count():
        present = values.is_not_null().to_numpy()
        hashes[present] = _mix_present(values.drop_nulls(), seeds[present])
    return hashes


def hash_columns(columns: list[pl.Series], bits: int) -> pl.Series:
    """Murmur3 for 32 bits, and XXH64 for 64."""
    hashes = np.full(len(columns[0]), 42, f"uint{bits}")
    for column in columns:
        hashes = mix_column(column, hashes)
    return pl.Series(hashes.view(f"int{bits}"))
