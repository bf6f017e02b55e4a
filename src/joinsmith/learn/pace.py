"""Fitting the search into a time limit. With no limit, nothing here depends on the clock."""

import math
import time
from collections.abc import Iterator, Sequence

import numpy as np

from joinsmith.features.terms import Term
from joinsmith.learn.rows import Rows

_LEAST_ROWS, _MOST_ROWS = 2000, 60_000
_ROWS_PER_SECOND = 2500
"""About how many rows one thread can search in full. A slower machine cuts the later stages short."""
_FIRST_BATCH = 32
_LEAST_FEATURES = 5


class Pace:
    def __init__(self, deadline: float | None, threads: int) -> None:
        self._start, self._threads = time.monotonic(), threads
        self._seconds = math.inf if deadline is None else max(deadline - self._start, 0)

    @property
    def most_rows(self) -> int:
        return int(np.clip(self._seconds * self._threads * _ROWS_PER_SECOND, _LEAST_ROWS, _MOST_ROWS))

    def moment(self, share: float) -> float:
        """The reading of `time.monotonic` at which a share of the time has gone."""
        return self._start + share * self._seconds

    def past(self, share: float, after: float = 0) -> bool:
        """Whether a share of the time has gone, or will have after some more seconds."""
        return time.monotonic() + after > self.moment(share)

    def batches(self, terms: Sequence[Term], share: float) -> Iterator[Sequence[Term]]:
        """Ever larger runs of terms, for as long as the caller's work on them ends within a share of the time."""
        start, size = 0, len(terms) if self._seconds == math.inf else _FIRST_BATCH
        while size and start < len(terms):
            began = time.monotonic()
            yield terms[start : start + size]
            now = time.monotonic()
            start, size = start + size, int(size * np.clip((self.moment(share) - now) / (now - began + 1e-9), 0, 4))

    def affordable(self, rows: Rows, terms: Sequence[Term]) -> int:
        """How many of the terms can still be computed in time for all the rows that these were drawn from."""
        if self._seconds == math.inf or rows.total < 4 * len(rows):
            return len(terms)
        some = terms[:: len(terms) // 20 + 1]
        fixed, whole = (self._timed(rows, some, count) for count in (1, len(rows)))
        each = (fixed + max(whole - fixed, 0) * rows.total / len(rows)) / max(len(some), 1)
        return max(int((self.moment(1) - time.monotonic()) / each), _LEAST_FEATURES)

    def _timed(self, rows: Rows, terms: Sequence[Term], count: int) -> float:
        began = time.monotonic()
        rows.database.evaluate(terms, rows.table[:count], self._threads)
        return time.monotonic() - began + 1e-9
