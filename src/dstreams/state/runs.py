"""A table with one row for each key, kept as runs of pages that are sorted by the key's hash.

Each write adds a run, and the newest row of a key counts. Runs of a like size are merged into the
oldest of them, a page at a time from the least hash up, so no batch pays for a whole merge.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import polars as pl

from dstreams.engine.task import Task
from dstreams.frames.keys import HASH, Integers, key_hashes, places
from dstreams.state.pages import Page, PageTable, gathered

# True in the row of a key that has been deleted. A page with no such row lacks the column.
DELETED = "dstreams.deleted"

_FAN_IN = 4
# However their sizes fall, a look-up is never to search many more runs than this.
_MOST_RUNS = 16
# Each merge under way advances by this many bytes for each that is written.
_MERGE_PACE = 3
_MOST_PASSES = 64
_SCAN_BYTES = 4 << 20
_LEAST_HASH = -(1 << 63)

# Its pages, in order of hash. No hash is in two of them.
Run = list[Page]


@dataclass
class _Merge:
    # The numbers of neighbouring runs. The first takes in the others.
    runs: list[int]
    # The hashes below this one are done.
    least: int
    # How many bytes it may merge now.
    credit: int


class KeyedTable:
    """A view of the pages of a partition that have its name. It holds nothing itself.

    With no `keys`, the hash is the key. Each of the `indexed` columns holds times for `due`.
    """

    def __init__(
        self, table: PageTable, keys: Sequence[str], name: str = "", indexed: Sequence[str] = ()
    ) -> None:
        self._table = table
        self._keys = list(keys)
        self._name = name
        self._indexed = indexed
        self._merges = f"merges of {name}"

    def __bool__(self) -> bool:
        return any(map(self._owns, self._table.pages))

    def get(self, keys: pl.DataFrame) -> tuple[Integers, pl.DataFrame | None]:
        """The numbers of the rows whose keys are in the table, ascending, and what it holds."""
        numbers: list[Integers] = []
        found: list[pl.DataFrame] = []
        if runs := self._runs():
            hashes = self._hashes(keys)
            pending = np.argsort(hashes)
            keys = keys[self._keys]
            is_found = np.zeros(len(hashes), bool)
            for run in reversed(runs.values()):
                for rows, held in self._probe(run, keys, pending, hashes[pending]):
                    is_found[rows] = True
                    numbers.append(rows)
                    found.append(held)
                pending = pending[~is_found[pending]]
        if not found:
            return np.zeros(0, np.int64), None
        hits, held = np.concatenate(numbers), _stacked(found)
        order = np.argsort(hits)
        if DELETED in held:
            order = order[~held[DELETED].to_numpy()[order]]
        held = held[[name for name in held.columns if name not in (HASH, DELETED)]]
        return hits[order], gathered(held, order) if len(order) else None

    def put(self, task: Task, frame: pl.DataFrame) -> None:
        """Replace the rows of these keys, which must be distinct."""
        if not frame.height:
            return
        hashes = self._hashes(frame)
        frame = frame.with_columns(pl.Series(HASH, hashes))
        if not np.all(hashes[:-1] <= hashes[1:]):
            frame = gathered(frame, np.argsort(hashes))
        runs = self._runs()
        if not runs:
            frame = _living(frame)
        merging = (numbers[-1] for numbers, _, _ in self._table.notes.get(self._merges, ()))
        number = max((0, *runs, *merging)) + 1
        runs[number] = written = self._write(task, frame, number)
        self._merge(task, runs, sum(page.size for page in written))

    def delete(self, task: Task, keys: pl.DataFrame) -> None:
        kept = [name for name in (*self._keys, HASH) if name in keys]
        self.put(task, keys[kept].with_columns(pl.lit(True).alias(DELETED)))

    def tidy(self, task: Task) -> None:
        """For a batch that writes nothing: go on merging, so that what was deleted goes."""
        self._merge(task, self._runs(), self._table.page_bytes(task) // _MERGE_PACE + 1)

    def scan(self, size: int = _SCAN_BYTES) -> Iterator[pl.DataFrame]:
        """Every row as of this call, with its hash, in frames of about `size` bytes."""
        return self._scan(list(self._runs().values()), size)

    def due(self, before: Mapping[str, int], count: int) -> Iterator[Integers]:
        """The hashes of the rows with a time before the one for its indexed column.

        They come in sorted parts of about `count`, and no hash comes twice. Some of the rows have
        been replaced since. A row is given in one call only, so put or delete each key that is due.
        """
        found: list[tuple[Integers, Integers]] = []
        for at, page in enumerate(self._table.pages):
            for column, time in before.items():
                taken, length, earliest = page.notes.get(column, (0, 0, 0))
                if taken < length and earliest < time and self._owns(page):
                    times = page.array(f"{column}.sorted")[:length]
                    end = int(times.searchsorted(time))
                    found.append((page.array(HASH), page.array(f"{column}.order")[taken:end]))
                    cursor = end, length, int(times[min(end, length - 1)])
                    self._table.pages[at] = self._table.pages[at].with_notes(**{column: cursor})
        return _distinct_in_parts(found, count)

    def _owns(self, page: Page) -> bool:
        return page.notes.get("keyed") == self._name

    def _runs(self) -> dict[int, Run]:
        """By number, oldest first."""
        runs: dict[int, Run] = {}
        for page in filter(self._owns, self._table.pages):
            runs.setdefault(page.notes["run"], []).append(page)
        return runs

    def _hashes(self, frame: pl.DataFrame) -> Integers:
        if HASH in frame:
            return frame[HASH].to_numpy()
        return key_hashes(frame[self._keys]) if self._keys else np.zeros(frame.height, np.int64)

    def _probe(
        self, run: Run, keys: pl.DataFrame, numbers: Integers, hashes: Integers
    ) -> Iterator[tuple[Integers, pl.DataFrame]]:
        """`hashes` are sorted, and are those of the rows of `keys` with these numbers."""
        starts = np.searchsorted(hashes, [page.notes["low"] for page in run]).tolist()
        ends = np.searchsorted(hashes, [page.notes["high"] for page in run], "right").tolist()
        for page, start, end in zip(run, starts, ends, strict=True):
            if start == end:
                continue
            stored, wanted, rows = page.array(HASH), hashes[start:end], numbers[start:end]
            at = stored.searchsorted(wanted)
            while (is_hit := (at < page.rows) & (stored.take(at, mode="clip") == wanted)).any():
                at, wanted, rows = at[is_hit], wanted[is_hit], rows[is_hit]
                held = self._plain(page.take(at))
                is_same = self._are_same(held, gathered(keys, rows)) if self._keys else None
                if is_same is None or is_same.all():
                    yield rows, held
                    break
                yield rows[is_same], held.filter(pl.Series(is_same))
                # Another key has the same hash, and the wanted one may follow it.
                at, wanted, rows = at[~is_same] + 1, wanted[~is_same], rows[~is_same]

    def _are_same(self, left: pl.DataFrame, right: pl.DataFrame) -> np.ndarray:
        is_same = np.ones(left.height, bool)
        for name in self._keys:
            one, other = left[name], right[name]
            if one.dtype != other.dtype:
                both = _stacked([one.to_frame(), other.to_frame()])[name]
                one, other = both[: len(one)], both[len(one) :]
            is_same &= one.eq_missing(other).to_numpy()
        return is_same

    def _plain(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Without the columns of the indexes, which are the last."""
        columns = frame.columns
        count = 2 * sum(f"{column}.order" in columns for column in self._indexed)
        return frame[columns[:-count]] if count else frame

    def _write(self, task: Task, frame: pl.DataFrame, run: int) -> Run:
        """The frame is sorted by hash."""
        hashes = frame[HASH].to_numpy()
        count = _size(frame) * 2 // (3 * self._table.page_bytes(task)) + 1
        cuts = hashes.searchsorted(hashes[:: len(hashes) // count + 1]).tolist()
        return [
            self._write_page(task, frame[start:end], run)
            for start, end in pairwise([*cuts, len(hashes)])
            if start < end
        ]

    def _write_page(self, task: Task, frame: pl.DataFrame, run: int) -> Page:
        deleted = int(frame[DELETED].sum()) if DELETED in frame else 0
        if not deleted:
            frame = frame.drop(DELETED, strict=False)
        low, high = frame[HASH][0], frame[HASH][-1]
        notes = {"keyed": self._name, "run": run, "low": low, "high": high}
        notes |= {"start": 0, "deleted": deleted}
        for column in self._indexed:
            if column in frame and (count := frame[column].count()):
                order = frame[column].arg_sort(nulls_last=True)
                times = frame[column].gather(order).fill_null(0)
                index = times.alias(f"{column}.sorted"), order.alias(f"{column}.order")
                frame = frame.hstack(list(index))
                notes[column] = 0, count, times[0]
        return self._table.write(task, frame, notes)

    def _scan(self, runs: list[Run], size: int) -> Iterator[pl.DataFrame]:
        while any(runs):
            if (frame := _living(self._take_least(runs, size))).height:
                yield frame

    def _take_least(self, runs: list[Run], size: int) -> pl.DataFrame:
        """Remove about `size` bytes of the least hashes from the runs, and return what counts."""
        slices: list[pl.DataFrame] = []
        taken = 0.0
        while taken < size * 0.75 and (heads := [run for run in runs if run]):
            # Every run gives rows up to one hash: the least at which one has given its share.
            total = sum(map(_live_bytes, heads))
            cut = min(
                _hash_after(run[0], (size - taken) * _live_bytes(run) / total) for run in heads
            )
            for run in heads:
                page = run[0]
                if page.notes["low"] <= cut:
                    start, hashes = page.notes["start"], page.array(HASH)
                    end = int(hashes.searchsorted(cut, "right"))
                    slices.append(self._plain(page.slice(start, end - start)))
                    taken += page.size * (end - start) / page.rows
                    rest = end < page.rows and page.with_notes(start=end, low=int(hashes[end]))
                    run[:1] = [rest] if rest else []
        return self._newest(_stacked(slices))

    def _newest(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The last row of each key, sorted by hash."""
        hashes = frame[HASH].to_numpy()
        if np.all(hashes[:-1] < hashes[1:]):
            return frame
        order = np.argsort(hashes, kind="stable")
        hashes = hashes[order]
        has_next = np.append(hashes[:-1] == hashes[1:], False)
        if self._keys and len(pairs := np.flatnonzero(has_next)):
            keys = frame[self._keys]
            earlier, later = gathered(keys, order[pairs]), gathered(keys, order[pairs + 1])
            if not self._are_same(earlier, later).all():
                return gathered(frame, order).filter(pl.struct(self._keys).is_last_distinct())
        return gathered(frame, order[~has_next])

    def _merge(self, task: Task, runs: dict[int, Run], written: int) -> None:
        """Advance the merges, and make these the table's runs."""
        merges = [_Merge(*fields) for fields in self._table.notes.pop(self._merges, ())]
        for merge in merges:
            merge.credit += _MERGE_PACE * written
        if numbers := _next_merge(runs, after=max((max(m.runs) for m in merges), default=0)):
            merges.append(_Merge(numbers, _LEAST_HASH, _MERGE_PACE * written))
        if merges := [merge for merge in merges if self._advance(task, runs, merge)]:
            self._table.notes[self._merges] = [[m.runs, m.least, m.credit] for m in merges]
        others = [page for page in self._table.pages if not self._owns(page)]
        self._table.pages[:] = chain(others, *(runs[number] for number in sorted(runs)))

    def _advance(self, task: Task, runs: dict[int, Run], merge: _Merge) -> bool:
        """Return whether there is more to do."""
        target, size = merge.runs[0], self._table.page_bytes(task)
        is_oldest = not any(run for number, run in runs.items() if number < target)
        done = [page for page in runs.get(target, ()) if page.notes["low"] < merge.least]
        inputs = [runs.setdefault(number, []) for number in merge.runs]
        del inputs[0][: len(done)]
        # Little merges are not worth spreading out.
        while any(inputs) and (
            merge.credit >= size or sum(map(_live_bytes, inputs)) <= max(merge.credit, size // 16)
        ):
            frame = self._take_least(inputs, size)
            done += self._write(task, _living(frame) if is_oldest else frame, target)
            merge.credit -= size
        lows = [run[0].notes["low"] for run in inputs if run]
        inputs[0][:0] = done
        merge.least = min(lows, default=0)
        return bool(lows)


def _next_merge(runs: dict[int, Run], after: int) -> list[int]:
    """Among the runs with numbers after this one, the newest that are together due a merge.

    They are once those that follow a run have outgrown it, or have deleted half of it.
    """
    numbers = [number for number in runs if number > after and runs[number]]
    chosen: list[int] = []
    newer_rows = deleted = 0
    for at in reversed(range(len(numbers))):
        run = runs[numbers[at]]
        rows = sum(page.rows - page.notes["start"] for page in run)
        deleted += sum(page.notes["deleted"] for page in run)
        # A little short of the fan-in, since runs of one tier differ in size.
        is_outgrown = newer_rows >= (_FAN_IN - 1.5) * rows
        if is_outgrown or (at == after == 0 and 2 * deleted >= rows):
            chosen = numbers[at:]
        newer_rows += rows
    return chosen or (numbers[-_FAN_IN:] if len(numbers) > _MOST_RUNS else [])


def _distinct_in_parts(found: list[tuple[Integers, Integers]], count: int) -> Iterator[Integers]:
    """The hashes at some rows of pages. Each part takes a pass, so that they are never all held."""
    parts = min(_MOST_PASSES, -(-sum(len(rows) for _, rows in found) // count))
    for part in range(parts):
        chosen = (hashes[rows] for hashes, rows in found)
        yield np.unique(np.concatenate([some[places(some, parts) == part] for some in chosen]))


def _live_bytes(run: Run) -> float:
    return sum(page.size * (1 - page.notes["start"] / page.rows) for page in run)


def _hash_after(page: Page, size: float) -> int:
    """The hash at which the page has given about this many bytes."""
    row = page.notes["start"] + int(size * page.rows / page.size)
    return int(page.notes["high"] if row >= page.rows else page.array(HASH)[row])


def _size(frame: pl.DataFrame) -> int:
    # The estimate leaves out the 16 bytes by which Arrow refers to each text.
    texts = sum(dtype in (pl.String, pl.Binary) for dtype in frame.dtypes)
    return int(frame.estimated_size()) + 16 * texts * frame.height


def _living(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(~frame[DELETED]).drop(DELETED) if DELETED in frame else frame


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Pages differ where a type was widened, and in the columns that deleted keys lack."""
    first = frames[0].dtypes, frames[0].columns
    if all((frame.dtypes, frame.columns) == first for frame in frames[1:]):
        return pl.concat(frames, rechunk=True)
    types = {(c.name, c.dtype) for frame in frames for c in frame}
    counts = Counter(name for name, _ in types)
    # Two kinds of category have no type in common.
    texts = {n for n, t in types if counts[n] > 1 and isinstance(t, pl.Enum | pl.Categorical)}
    frames = [f.cast({name: pl.String for name in texts if name in f}) for f in frames]
    frame = pl.concat(frames, how="diagonal_relaxed", rechunk=True)
    return frame.with_columns(frame[DELETED].fill_null(False)) if DELETED in frame else frame
