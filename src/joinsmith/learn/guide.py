"""An out-of-fold tree model of the population's columns and the features so far.

The learners fit its gradients, and selection reads its gains.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from joinsmith.engine.threads import Array, in_threads
from joinsmith.features.terms import Column, Term, column_terms, is_category
from joinsmith.learn.objective import Gradients
from joinsmith.learn.rows import FOLDS, Rows
from joinsmith.learn.trees import Problem, boost, quantile_bins

_TREES_PER_STEP = 8
_MOST_STEPS = 12
_RATE = 0.2
_ROWS_PER_TREE = 8000


@dataclass(frozen=True)
class Candidate:
    term: Term
    learner: str
    values: Array
    bins: Array
    """One row or, for a feature whose weights were fitted without each fold in turn, one for each fold."""


def candidate(term: Term, learner: str, values: Array, by_fold: Sequence[Array] = ()) -> Candidate:
    return Candidate(term, learner, values, np.array([quantile_bins(version) for version in by_fold or [values]]))


@dataclass(frozen=True)
class Fit:
    margins: Array
    """By fold, output and row."""
    losses: Array
    """Of each row, from the model that did not see it."""
    gains: Array
    """Of each candidate, then of each own input: on the rows that chose its splits, and on held-out rows."""


class Guide:
    def __init__(self, rows: Rows, seed: int, threads: int) -> None:
        self.rows, self.threads, self._random = rows, threads, np.random.default_rng(seed)
        self._training = [np.flatnonzero(rows.folds != fold).astype(np.int32) for fold in range(FOLDS)]
        schema = rows.database.schema
        self.own = [found for term in column_terms(schema, ()) for found in self._own_inputs(term)]
        means = np.array([rows.targets[:, training].mean(axis=1) for training in self._training]).clip(-9, 9)
        if rows.loss == "logistic":
            means = np.log(means + 1e-3) - np.log(1 - means + 1e-3)
        margins = np.repeat(means[:, :, None], len(rows), axis=2)
        self.constant = Fit(margins, self._losses(margins), np.zeros((2, 0)))

    def _own_inputs(self, term: Term) -> list[Candidate]:
        """A number as it is. A category as the shrunk mean of each output in the other folds."""
        rows = self.rows
        if not (isinstance(term, Column) and is_category(rows.database.schema, term)):
            return [candidate(term, "own", rows.scope.values(term))]
        codes, inputs = rows.scope.column(term) + 1, []
        cells, size = codes * FOLDS + rows.folds, (codes.max() + 1) * FOLDS
        for target in rows.targets:
            totals, counts = (np.bincount(cells, by, size).reshape(-1, FOLDS) for by in (target - target.mean(), None))
            versions = []
            for fold in range(FOLDS):
                others = np.where(rows.folds == fold, 0, 1)
                total = (totals.sum(1) - totals[:, fold])[codes] - others * totals[codes, rows.folds]
                count = (counts.sum(1) - counts[:, fold])[codes] - others * counts[codes, rows.folds]
                versions.append(total / (count + 20))
            few = codes.max() < 32
            inputs.append(candidate(term, "own", np.full(len(rows), np.nan), [codes * 1.0] if few else versions))
            if few:
                break
        return inputs

    def _out_of_fold(self, margins: Array) -> Array:
        return np.take_along_axis(margins, self.rows.folds[None, None], axis=0)[0]

    def _losses(self, margins: Array) -> Array:
        margin, targets = self._out_of_fold(margins), self.rows.targets
        if self.rows.loss == "logistic":
            return (np.maximum(margin, 0) + np.log1p(np.exp(-np.abs(margin))) - targets * margin).sum(axis=0)
        return np.abs(targets - margin)[0] ** (2 if self.rows.loss == "squared" else 1)

    def _clip(self, fit_losses: Array) -> float:
        return float(fit_losses.mean()) if self.rows.loss == "absolute" else np.inf

    def gradients(self, fit: Fit) -> list[Gradients]:
        """What the model has left to explain, for each output."""
        margins, targets, clip = self._out_of_fold(fit.margins), self.rows.targets, self._clip(fit.losses)
        if self.rows.loss != "logistic":
            return [Gradients((targets - margins)[0].clip(-clip, clip), np.ones(len(self.rows))).scaled()]
        chances = 1 / (1 + np.exp(-margins))
        return [Gradients(y - p, np.maximum(p * (1 - p), 1e-3)).scaled() for y, p in zip(targets, chances, strict=True)]

    def fit(self, candidates: Sequence[Candidate], deadline: float, start: Fit | None = None) -> Fit:
        """Boost, from scratch or from an earlier fit, for as long as the held-out loss falls."""
        inputs, start = [*candidates, *self.own], start or self.constant
        best = Fit(start.margins, start.losses, np.zeros((2, len(inputs))))
        if not inputs:
            return best
        bins = np.concatenate([found.bins for found in inputs])
        counts = np.array([len(found.bins) for found in inputs])
        slots = [counts.cumsum() - counts + fold % counts for fold in range(FOLDS)]
        margins, losses = start.margins.copy(), start.losses
        gains = np.zeros((FOLDS, len(self.rows.targets), 2, len(inputs)))

        def advance(clip: float, job: tuple[tuple[int, int], np.random.Generator]) -> None:
            (fold, output), random = job
            held_out, logistic = self.rows.folds == fold, self.rows.loss == "logistic"
            problem = Problem(bins, self.rows.targets[output], held_out, logistic, clip, _RATE)
            samples = self._samples(fold, gains[fold, output, 0], slots[fold], random)
            depth = 2 if len(self.rows) < 1000 else 3 if len(self.rows) < 15_000 else 4
            gains[fold, output] += boost(problem, margins[fold, output], samples, depth)[:, slots[fold]]

        models, stalled = list(np.ndindex(gains.shape[:2])), 0
        for step in range(_MOST_STEPS):
            jobs = zip(models, self._random.spawn(len(models)), strict=True)
            in_threads(partial(advance, self._clip(losses)), jobs, self.threads)
            losses = self._losses(margins)
            stalled = 0 if losses.sum() < best.losses.sum() * 0.999 else stalled + 1
            better, total = losses.sum() < best.losses.sum(), np.tensordot(self.rows.weights, gains.sum(axis=1), 1)
            if better or step == 0:
                best = Fit(margins.copy(), losses, total) if better else Fit(best.margins, best.losses, total)
            if stalled >= (2 if start is self.constant else 1) or time.monotonic() > deadline:
                break
        return best

    def _samples(self, fold: int, gains: Array, slots: Array, random: np.random.Generator) -> list[tuple[Array, Array]]:
        """Each tree sees a share of the rows and of the columns, and more often the columns that have paid."""
        training, count = self._training[fold], len(slots)
        width, size = min(count, 12 + count // 7), min(max(len(training) // 2, 1), _ROWS_PER_TREE)
        odds = np.log1p(3.0 * (gains > 0)) + random.gumbel(size=(_TREES_PER_STEP, count))
        columns = slots[np.sort(np.argpartition(-odds, width - 1, axis=1)[:, :width], axis=1)]
        return [(chosen, np.sort(random.choice(training, size, replace=False, shuffle=False))) for chosen in columns]
