"""Weighted sums of a few features. Trees need many splits, and so many rows, to follow a slope that one sum gives."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from joinsmith.engine.scope import bounded
from joinsmith.engine.threads import Array
from joinsmith.features import terms as t
from joinsmith.learn.guide import Candidate, candidate
from joinsmith.learn.rows import Rows

_PARTS = 3
_OFFERED = 0.4
"""Each score chooses among this share of the features, so that the scores differ."""
_EXPIRING = 0.15
"""The worth of a part that changes while no rows arrive. A model leans on its scores, so they should outlast a gap."""
_TAIL = 0.02
_RIDGE = 0.05
_MOST_ROWS = 10_000
_LEAST_GAIN = 2.0
"""A part must explain this many times what a column of noise would."""


def propose(rows: Rows, inputs: Sequence[Candidate], count: int, random: np.random.Generator) -> list[Candidate]:
    """Up to so many scores that share no part, each by greedy ridge regression of the target."""
    some = slice(None, None, len(rows) // _MOST_ROWS + 1)
    usable = [found for found in inputs if not _reads_a_date(found.term)]
    parts = {part: bounded(part, found.values) for found in usable if (part := _part(found.term, found.values[some]))}
    if len(parts) < 2:
        return []
    terms, columns = list(parts), np.array([values[some] for values in parts.values()], np.float64)
    spreads = columns.std(axis=1) + 1e-300
    columns = (columns - columns.mean(axis=1, keepdims=True)) / spreads[:, None]
    # Unlike a matrix product, `einsum` sums in one order at any thread count.
    products = np.einsum("ir,jr->ij", columns, columns) / columns.shape[1] + _RIDGE * np.eye(len(parts))
    favour, scores = np.array([_EXPIRING if _expires(term) else 1.0 for term in terms]), []
    for target in islice(cycle(rows.targets[:, some]), count):
        pulls = np.einsum("ir,r->i", columns, target) / len(target) / (target.std() or 1)
        chosen = _greedy(products, pulls, favour * (random.random(len(parts)) < _OFFERED), _LEAST_GAIN / len(target))
        if len(chosen) > 1:
            favour[chosen] = 0
            weights = np.linalg.solve(products[np.ix_(chosen, chosen)], pulls[chosen]) / spreads[chosen]
            pairs = zip(weights / abs(weights[0]), chosen, strict=True)
            score = t.Score(tuple((_rounded(weight, 2), terms[place]) for weight, place in pairs))
            values = np.sum([weight * parts[part].astype(np.float64) for weight, part in score.parts], axis=0)
            scores.append(candidate(score, "weights", values))
    return scores


def _reads_a_date(term: t.Term) -> bool:
    """Outside an aggregate. A month is no slope, and old SQLite cannot parse a text date so deep in an expression."""
    if isinstance(term, t.Arithmetic):
        return _reads_a_date(term.left) or _reads_a_date(term.right)
    return isinstance(term, t.Since | t.Epoch | t.Calendar)


def _expires(term: t.Term) -> bool:
    """Whether a feature changes as time passes with no new rows."""
    windows = [node.window for node in t.walk(term) if isinstance(node, t.Aggregate)]
    aged = any(isinstance(node, t.Since | t.AgeLimit) for node in t.walk(term))
    return aged or any(window.within or window.older_than for window in windows)


def _part(term: t.Term, values: Array) -> t.Bounded | None:
    """A feature without its tails, which would carry a whole score away. None if nothing else of it varies."""
    known = values[np.isfinite(values)]
    if not len(known):
        return None
    low, high = (_rounded(edge, 3) for edge in np.quantile(known, [_TAIL, 1 - _TAIL]))
    return t.Bounded(term, low, high, _rounded(known.clip(low, high).mean(), 3)) if low < high else None


def _greedy(products: Array, pulls: Array, favour: Array, least: float) -> list[int]:
    """The columns that in turn explain the most of what the earlier ones leave."""
    chosen: list[int] = []
    unexplained = 1.0
    for _ in range(_PARTS):
        gains = pulls**2 / np.maximum(np.diag(products), _RIDGE)
        if not (favoured := favour * (gains > least * unexplained) * gains).any():
            break
        best = int(favoured.argmax())
        chosen.append(best)
        unexplained -= gains[best]
        shares = products[best] / products[best, best]
        products, pulls = products - np.outer(shares, products[best]), pulls - shares * pulls[best]
    return chosen


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
