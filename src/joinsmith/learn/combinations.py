"""Differences and ratios of the best features: trends, rates and departures from the usual, that trees miss."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from joinsmith.engine.threads import Array, in_threads
from joinsmith.features import terms as t
from joinsmith.learn.guide import Candidate, candidate
from joinsmith.learn.objective import Gradients, trend_z

_COMBINED, _COMBINATIONS = 30, 80
_LEAST_Z = 3.0


def combine(best: Sequence[Candidate], gradients: list[Gradients], blocks: Array, threads: int) -> list[Candidate]:
    """The differences and ratios of the best features whose bins explain the most of the gradients."""
    best = [found for found in best if not np.isnan(found.values).all()][:_COMBINED]
    spreads = [float(np.nanstd(found.values)) for found in best]
    divisors = [_can_divide(found) for found in best]
    trials = []
    for (i, left), (j, right) in permutations(enumerate(best), 2):
        if left.learner == right.learner == "own":
            continue
        if i < j and _unit(left.term) and _unit(right.term):
            alike = spreads[i] / 2 < spreads[j] < 2 * spreads[i] and _path(left.term) in ((), _path(right.term))
            trials += [(left, "-", right)] if alike or _unit(left.term) == _unit(right.term) else []
        if divisors[j] and _divides(left.term, right.term):
            trials.append((left, "/", right))

    def attempt(trial: tuple) -> tuple[float, Candidate]:
        left, symbol, right = trial
        with np.errstate(all="ignore"):
            values = left.values - right.values if symbol == "-" else left.values / right.values
        values = np.where(np.isinf(values), np.nan, values)
        found = candidate(t.Arithmetic(left.term, symbol, right.term), "windows", values)
        bins = found.bins[0]
        gain, cut, output = max((*_best_step(bins, output), place) for place, output in enumerate(gradients))
        return gain if gain > _LEAST_Z**2 and trend_z(bins > cut, gradients[output], blocks) > _LEAST_Z else 0, found

    scored = in_threads(attempt, trials, threads)
    return [found for gain, found in sorted(scored, key=lambda pair: -pair[0])[:_COMBINATIONS] if gain]


def _best_step(bins: Array, gradients: Gradients) -> tuple[float, int]:
    """The gain of the best single cut, and the last bin below it."""
    g, h = (np.bincount(bins, weights).cumsum() for weights in gradients)
    gains = g**2 / (h + 0.01 * h[-1]) + (g[-1] - g) ** 2 / (1.01 * h[-1] - h)
    return float(gains.max()), int(gains.argmax())


def _path(term: t.Term) -> tuple[int, ...]:
    return term.path if isinstance(term, t.Aggregate) else ()


def _unit(term: t.Term) -> object:
    """What a feature is measured in, if it is a level of something: two of a unit can be subtracted."""
    if isinstance(term, t.Aggregate) and term.value and term.aggregation in ("avg", "min", "max", "median", "last"):
        return _unit(term.value) or term.value
    return term.name if isinstance(term, t.Column) else None


def _divides(left: t.Term, right: t.Term) -> bool:
    """Whether a ratio means something: a share of a total, a rate per day, or a level against the usual one."""
    if _unit(left) is not None and _unit(left) == _unit(right):
        return True
    if not (isinstance(left, t.Aggregate) and isinstance(right, t.Aggregate)):
        return False
    totals = ("count", "sum", "count_distinct")
    span = right.aggregation == "max" and isinstance(right.value, t.Since)
    span = span and right.window.latest is None
    return left.aggregation in totals and (right.aggregation in totals or span) and left.path[0] == right.path[0]


def _can_divide(found: Candidate) -> bool:
    """With both signs, a divisor could be zero in one engine and a rounding error in another."""
    value = found.term.value if isinstance(found.term, t.Aggregate) else found.term
    values = found.values[~np.isnan(found.values)]
    tiny = (values > 0) & (values < 1e-6 * values.max())
    return value is None or bool(values.min() >= 0 and not tiny.any())
