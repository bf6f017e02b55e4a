"""Features of a single row, where the cost lies in the number of calls and not in the work that they do.

A path's windows stand in for the rows of a batch, so that one call reduces a selection over all of them. The values
are those of `Program`, bit for bit.
"""

import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from joinsmith.engine.aggregate import PairedGroup, RangedGroup
from joinsmith.engine.matches import Ranges
from joinsmith.engine.reduce import EARLIEST, SCANNED, Items, reduce
from joinsmith.engine.scope import Scope
from joinsmith.engine.threads import Array
from joinsmith.features.schema import DAY, Path
from joinsmith.features.terms import Aggregate, Arithmetic, Term, Window, walk

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class _Sweep(NamedTuple):
    """Every code over every window of a path. The results at `picks` go to `places` in the row's values."""

    path: Path
    items: Items
    codes: tuple[int, ...]
    picks: tuple[Array, Array]
    places: Array


class OneRow:
    def __init__(self, terms: Sequence[Term], groups: Sequence[RangedGroup | PairedGroup]) -> None:
        """`groups` compute the terms' outermost aggregates, and the ranged ones have kept their items."""
        self._places: dict[Term, int] = {}
        self._windows: dict[Path, dict[Window, int]] = defaultdict(dict)
        self._sweeps: list[_Sweep] = []
        self._times: list[int] = []
        self._groups = [self._sweep(group) if isinstance(group, RangedGroup) else group for group in groups]
        for group in self._groups:
            for wanted in (group.windows if isinstance(group, RangedGroup) else group.selections).values():
                for aggregate in wanted:
                    self._places[aggregate] = len(self._places)
        self._others: list[tuple[int, Term]] = []
        self._arithmetic: list[tuple] = []
        self._outputs = np.array([self._place(term) for term in terms], np.intp)
        read = {part for _, term in self._others for part in walk(term) if isinstance(part, Aggregate)}
        self._operands = [(aggregate, self._places[aggregate]) for aggregate in read if aggregate in self._places]

    def _sweep(self, group: RangedGroup) -> RangedGroup:
        """Plan a group's sweep, and return the rest: aggregates that scan, and so must see their own windows only."""
        assert group.kept is not None
        rest = RangedGroup(group.path, group.selection, kept=group.kept)
        windows, codes, picks = self._windows[group.path], dict[int, int](), []
        for window, wanted in group.windows.items():
            for aggregate, code in wanted.items():
                if code in SCANNED:
                    rest.windows[window][aggregate] = code
                    continue
                place = self._places[aggregate] = len(self._places)
                picks.append((codes.setdefault(code, len(codes)), windows.setdefault(window, len(windows)), place))
                self._times += [place] if code >= EARLIEST else []
        if picks:
            rows, columns, places = np.array(picks).T
            self._sweeps.append(_Sweep(group.path, group.kept, tuple(codes), (rows, columns), places))
        return rest

    def _place(self, term: Term) -> int:
        if term not in self._places:
            place = self._places[term] = len(self._places)
            if isinstance(term, Arithmetic):
                step = (place, _OPERATORS[term.operator], self._place(term.left), self._place(term.right))
                self._arithmetic.append(step)
            else:
                self._others.append((place, term))
        return self._places[term]

    def run(self, scope: Scope) -> Array:
        """A float32 matrix of one row."""
        values = np.empty(len(self._places))
        ranges = {
            path: Ranges(*map(np.concatenate, zip(*(scope.ranges(path, window) for window in windows), strict=True)))
            for path, windows in self._windows.items()
            if windows
        }
        for path, items, codes, picks, places in self._sweeps:
            values[places] = reduce(items, ranges[path], codes)[picks]
        if self._times and scope.now is not None:
            values[self._times] = (scope.now - values[self._times]) / DAY

        def store(aggregate: Aggregate, _: slice, result: Array) -> None:
            values[self._places[aggregate]] = result[0]

        for group in self._groups:
            for job in group.jobs(scope, store):
                job()
        for aggregate, place in self._operands:
            scope.memo.get(aggregate, values.take, [place])
        for place, term in self._others:
            values[place] = scope.values(term)[0]
        with np.errstate(all="ignore"):
            for place, apply, left, right in self._arithmetic:
                result = apply(values[left], values[right])
                values[place] = result if abs(result) < np.inf else np.nan
            out = values[self._outputs].astype(np.float32)
        out[np.isinf(out)] = np.nan
        return out[None]
