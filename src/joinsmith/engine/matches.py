"""The right table of a join, sorted once by (key, time), so that a left row's matches are one range of it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from joinsmith.engine.columns import NO_ROW, NO_TIME, Columns, Levels, gather
from joinsmith.engine.threads import Array, Memo, kernel
from joinsmith.features.schema import Join, Schema
from joinsmith.features.terms import Window


class Ranges(NamedTuple):
    """Left row i matches the sorted rows start[i]:stop[i]. The first row of its key is origin[i]."""

    origin: Array
    start: Array
    stop: Array


@kernel
def _sort_by_key(keys: Array, rows: Array, cursors: Array, out: Array) -> None:
    """A stable counting sort of `rows`. `cursors` holds where each key starts."""
    for row in rows:
        out[cursors[keys[row]]] = row
        cursors[keys[row]] += 1


@kernel
def _first_within(times: Array, ranges: Ranges, now: Array, age: int, out: Array) -> None:
    """Bisect each range for its first row that is at most `age` old."""
    for i in range(len(now)):
        low, size, earliest = np.int64(ranges.start[i]), np.int64(ranges.stop[i] - ranges.start[i]), now[i] - age
        while size > 0:
            half = size >> 1
            low += (size - half) * (times[low + half] < earliest)
            size = half
        out[i] = low


@kernel
def _unroll(ranges: Ranges, owners: Array, rows: Array) -> None:
    pair = 0
    for i in range(len(ranges.start)):
        for row in range(ranges.start[i], ranges.stop[i]):
            owners[pair], rows[pair] = i, row
            pair += 1


def unroll(ranges: Ranges) -> tuple[Array, Array]:
    """The left row and the sorted right row of every match."""
    owners, rows = np.empty((2, int((ranges.stop - ranges.start).sum())), np.int32)
    _unroll(ranges, owners, rows)
    return owners, rows


class Index:
    """One join's sorted right table. Rows with a null key or a null time are left out, as they never match."""

    def __init__(self, schema: Schema, join: Join, columns: Columns) -> None:
        self.join, self.table, self.columns = join, schema.tables[join.right], columns
        self._memo = Memo()
        self._levels = [columns.coded(right)[1] for _, right in join.on]
        self._combinations: list[Array] = []
        keys = self._keys([columns.coded(right)[0] for _, right in join.on], len(columns))
        rows = np.flatnonzero(keys >= 0)
        if self.table.time is not None:
            times = columns.plain(self.table.time)
            rows = rows[times[rows] != NO_TIME]
            rows = rows[np.argsort(times[rows], kind="stable")]
        count = len(self._combinations[-1]) if self._combinations else len(self._levels[0]) if join.on else 1
        self.offsets = np.append(0, np.bincount(keys[rows], minlength=count).cumsum()).astype(np.int32)
        self.order = np.empty(len(rows), np.int32)
        _sort_by_key(keys, rows, self.offsets.copy(), self.order)

    def __len__(self) -> int:
        return len(self.order)

    def _keys(self, codes: list[Array], count: int) -> Array:
        """One code for each combination of the key columns' codes. The first call, for the right table, fixes them."""
        keys = codes[0] if codes else np.zeros(count, np.int32)
        for position, (column, levels) in enumerate(zip(codes[1:], self._levels[1:], strict=True)):
            combined = np.where((keys < 0) | (column < 0), NO_ROW, keys.astype(np.int64) * len(levels) + column)
            if position == len(self._combinations):
                self._combinations.append(np.unique(combined[combined >= 0]))
            known = self._combinations[position]
            found = np.searchsorted(known, combined).astype(np.int32)
            found[found == len(known)] = NO_ROW
            keys = np.where(gather(known, found) == combined, found, np.int32(NO_ROW))
        return keys

    def keys(self, left: Columns) -> Array:
        """The key that each row of the left table refers to, or `NO_ROW`."""
        coded = [left.coded(name) for name, _ in self.join.on]
        codes = [
            gather(ours.translate(theirs), codes) for ours, (codes, theirs) in zip(self._levels, coded, strict=True)
        ]
        return self._keys(codes, len(left))

    def column(self, name: str) -> Array:
        """A column in sorted order: numbers, times or category codes."""
        return self._memo.get(name, self._sorted, name)

    def _sorted(self, name: str) -> Array:
        category = self.table.columns[name].kind == "category"
        return gather(self.columns.coded(name)[0] if category else self.columns.plain(name), self.order)

    def levels(self, name: str) -> Levels:
        return self.columns.coded(name)[1]

    @cached_property
    def times(self) -> Array:
        return self.column(self.table.time) if self.table.time is not None else np.empty(0, np.int64)

    def visible(self, keys: Array, now: Array | None) -> Ranges:
        """The rows of each key whose age is between the join's horizon and its memory."""
        origin, stop = gather(self.offsets, keys), gather(self.offsets[1:], keys)
        if now is None or self.table.time is None:
            return Ranges(origin, origin, stop)
        ranges = Ranges(origin, origin, np.where(now == NO_TIME, origin, stop))
        return self.narrow(ranges, now, Window(within=self.join.memory, older_than=self.join.horizon - 1))

    def narrow(self, ranges: Ranges, now: Array, window: Window) -> Ranges:
        """The part of each range that is in a window."""
        origin, start, stop = ranges
        if window.latest is not None and len(self):
            run_of, run_starts = self._runs
            earliest = run_starts[np.maximum(run_of[np.maximum(stop - 1, 0)] - (window.latest - 1), 0)]
            start = np.minimum(np.maximum(start, earliest), stop)
        if window.older_than is not None:
            stop = self._bisect(Ranges(origin, start, stop), now, window.older_than)
        if window.within is not None:
            start = self._bisect(Ranges(origin, start, stop), now, window.within)
        return Ranges(origin, start, stop)

    def _bisect(self, ranges: Ranges, now: Array, age: int) -> Array:
        out = np.empty(len(now), np.int32)
        _first_within(self.times, ranges, now, age, out)
        return out

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        """For runs of equal times: the run of each row, and the first row of each run."""
        opens = np.append(True, self.times[1:] != self.times[:-1])
        return opens.cumsum(dtype=np.int32) - 1, np.flatnonzero(opens).astype(np.int32)
