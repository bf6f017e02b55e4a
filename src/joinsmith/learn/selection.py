"""From many candidates to a few, by their gains in the guide and without near-duplicates."""

from collections.abc import Sequence

import numpy as np

from joinsmith.engine.threads import Array
from joinsmith.features.terms import walk
from joinsmith.learn.guide import Candidate, Fit

_FITTED, _FLOOR = 0.25, 0.01
_DUPLICATE = 0.99
"""The correlation of two features' bins, which is nearly that of their ranks."""


def merits(fit: Fit) -> Array:
    """Held-out gains are fair but noisy, so the gains on the fitted rows count for a little."""
    return np.maximum(fit.gains[1] + _FITTED * fit.gains[0], _FLOOR * fit.gains[0])


def select(candidates: Sequence[Candidate], merit: Array, most: int) -> list[tuple[Candidate, float]]:
    """The best candidates first. A near-duplicate adds its merit to the one that stands for it."""
    sizes = [sum(1 for _ in walk(found.term)) for found in candidates]
    order = np.lexsort((np.array(sizes), -merit))[: 4 * most + 50]
    if not len(order):
        return []
    stride = candidates[0].bins.shape[1] // 2000 + 1
    bins = np.array([candidates[place].bins[0, ::stride] for place in order], np.float64)
    products = bins @ bins.T  # whole numbers, so exact in any order of summing
    covariances = products * bins.shape[1] - np.outer(bins.sum(axis=1), bins.sum(axis=1))
    spreads = np.sqrt(np.diag(covariances)) + 1e-9
    alike = np.abs(covariances) / np.outer(spreads, spreads) > _DUPLICATE
    kept: dict[int, float] = {}
    for position, place in enumerate(order):
        twins = [other for other in np.flatnonzero(alike[position, :position]).tolist() if other in kept]
        standing = twins[0] if twins else position
        kept[standing] = kept.get(standing, 0.0) + float(merit[place])
    best = sorted(kept, key=lambda position: -kept[position])[:most]
    return [(candidates[order[position]], kept[position]) for position in best]
