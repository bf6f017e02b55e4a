"""What a feature is scored by: the gain of one Newton step that fits `a + b·f` to the current gradients.

Rows where `f` is null get an intercept of their own. The gain needs only five sums over the other rows, so one changed
row updates it in constant time. Gradients are scaled so that a gain reads like a chi-squared statistic.
"""

from typing import NamedTuple

import numpy as np

from joinsmith.engine.threads import Array

H, G, HF, HFF, GF, SUPPORT = range(6)
"""The layout of a feature's sums: Σh, Σg, Σh·f, Σh·f², Σg·f, and the number of rows with a value to aggregate."""


class Gradients(NamedTuple):
    """For each row, the negative gradient of the loss and its Hessian."""

    g: Array
    h: Array

    def of(self, rows: Array) -> "Gradients":
        return Gradients(self.g[rows], self.h[rows])

    def scaled(self) -> "Gradients":
        """Centred, and in units of the noise."""
        g = self.g - self.h * (self.g.sum() / self.h.sum())
        dispersion = max(float(np.square(g).sum() / self.h.sum()), 1e-300)
        return Gradients(g / dispersion, self.h / dispersion)


class Line(NamedTuple):
    """The step for a row: `intercept + slope·f`, or `null` where f is."""

    intercept: Array
    slope: Array
    null: Array

    def at(self, f: Array) -> Array:
        return np.where(np.isnan(f), self.null, self.intercept + self.slope * f)


def sums(f: Array, gradients: Gradients) -> Array:
    """The five sums of a feature's values."""
    known = ~np.isnan(f)
    f, (g, h) = np.where(known, f, 0), gradients
    return np.array([(h * known).sum(), (g * known).sum(), (h * f).sum(), (h * f * f).sum(), (g * f).sum()])


def fit_line(sums: Array, total: Array) -> Line:
    """The Newton step. The first axis of `sums` has the layout above; `total` is (Σh, Σg) over all rows."""
    ridge = 1e-3 * total[H]
    weight = sums[H] + 1e-9 * total[H]
    mean = sums[HF] / weight
    spread = np.maximum(sums[HFF] - mean * sums[HF], 0) + 1e-9 * np.max(sums[HFF]) + 1e-300
    slope = (sums[GF] - mean * sums[G]) / spread
    null = (total[G] - sums[G]) / (total[H] - sums[H] + ridge)
    return Line(sums[G] / (sums[H] + ridge) - slope * mean, slope, null)


def gain(line: Line, sums: Array, total: Array) -> Array:
    """Twice the loss that a step saves on the rows behind `sums`, which need not be the rows that it was fitted to."""
    a, b, null = line
    known = 2 * (a * sums[G] + b * sums[GF]) - (a * a * sums[H] + 2 * a * b * sums[HF] + b * b * sums[HFF])
    return known + 2 * null * (total[G] - sums[G]) - null * null * (total[H] - sums[H])


def z_score(savings: Array, units: Array) -> float:
    """How many standard errors the rows' savings sum to, when the rows of one unit count as one observation."""
    by_unit = np.bincount(units, savings)
    return float(by_unit.sum() / (np.sqrt(np.square(by_unit).sum()) + 1e-300))


def pooled_trend_z(f: Array, gradients: Gradients, units: Array) -> float:
    """As `trend_z`, with one variance for all rows. It has more power where a few rows carry the signal."""
    (g, h), centred = gradients, f - np.average(f, weights=gradients.h)
    clustering = max(np.square(np.bincount(units, g)).sum() / (np.square(g).sum() + 1e-300), 1)
    return float(abs((centred * g).sum()) / (np.sqrt(clustering * (centred**2 * h).sum()) + 1e-300))


def trend_z(f: Array, gradients: Gradients, units: Array) -> float:
    """The size of the z-score of the gradients' slope on a feature that has no nulls."""
    return abs(z_score((f - np.average(f, weights=gradients.h)) * gradients.g, units))
