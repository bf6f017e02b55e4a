"""Try ranked pipelines on inner folds, and combine the best by greedy weighting."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from joinsmith.pipelines import metrics, run
from joinsmith.pipelines.build import Setting, too_large
from joinsmith.pipelines.encode import Columns, Encoding
from joinsmith.pipelines.ensemble import Ensemble, Member, fit_members, last_resort
from joinsmith.pipelines.primitives import Kind
from joinsmith.pipelines.spec import Pipeline

log = logging.getLogger("joinsmith")

_ROUNDS = 12
_WEIGHING_ROWS = 30_000
_LEAST_WEIGHT = 0.03
_REFITS = 2.4
"""The fit that ends the search, and the caller's later refit on a quarter more rows."""
_KEEP_FOLD_CELLS = 3e6
"""Beyond this, a single fold's models are kept as they are, which saves a third of the time."""
_ONE_MEMBER_CELLS = 1.5e7
_FIT_THE_MEDIAN = ("LightGBM", "Huber", "SVM", "LinearSVM")

Chains = list[tuple[float, Pipeline]]
Mixture = list[tuple[float, run.Trial]]


def default_count(cells: int) -> int:
    """How many pipelines are tried when there is no budget."""
    return 3 if cells <= 2e5 else 2 if cells <= 1.5e6 else 1


def fit_best(
    pipelines: Sequence[Pipeline],
    columns: Columns,
    y: NDArray,
    *,
    kind: Kind,
    metric: str,
    folds: Sequence[run.Fold],
    classes: int | None = None,
    count: int | None = None,
    deadline: float | None = None,
    threads: int = 1,
    seed: int = 0,
) -> Ensemble:
    """Try `count` pipelines, or as many as there is time for, and fit the best mixture.

    `y` holds numbers, or class codes from 0. `deadline` is a reading of `time.monotonic`; time is left before it
    for one `refit`, which a large table's model needs in order to see all the rows.
    """
    y = np.asarray(y, float if kind == "regression" else int)
    classes = 0 if kind == "regression" else classes or max(2, int(y.max()) + 1)
    encoding = Encoding.learn(columns)
    x = encoding.matrix(columns)
    setting = Setting(kind, metric, classes, encoding.layout, len(y), encoding.spread, threads, seed)
    validator = run.Validator(x, y, setting, folds)
    search = _Search(validator, math.inf if deadline is None else deadline, reweigh=count != 1)
    feasible = _feasible(pipelines, setting)
    with run.steady():
        if count == 1 and deadline is None and not search.keeps_fold and feasible:
            name, chains = feasible[0]
            log.info("Fitting pipeline %s", name)
            # It is fitted as it stands. The folds only count its boosters' trees.
            tuned = [(w, validator.run(chain).pipeline if run.needs_tuning(chain) else chain) for w, chain in chains]
            if members := fit_members(tuned, x, y, setting, math.inf):
                return replace(Ensemble.of(encoding, setting, members), trials=(_record(name),))
        search.attempt(feasible, count or (default_count(x.size) if deadline is None else len(feasible)))
        if (mixture := search.affordable()) and search.keeps_fold:
            members = [Member(trial.pipeline, weight, trial.fitted) for weight, trial in mixture if trial.fitted]
        else:
            members = fit_members([(w, trial.pipeline) for w, trial in mixture], x, y, setting, search.deadline)
        members = members or [last_resort(x, y, setting)]
    return replace(Ensemble.of(encoding, setting, members), trials=tuple(search.records))


def _feasible(pipelines: Sequence[Pipeline], setting: Setting) -> list[tuple[str, Chains]]:
    """Each pipeline as the chains that suit the task and the table. A vote goes on without those that do not."""
    found: dict[frozenset[str], tuple[str, Chains]] = {}
    for pipeline in pipelines:
        chains = [(w, c) for w, c in pipeline.chains() if c.serves(setting.kind) and not too_large(c, setting)]
        if setting.metric == "mae":
            chains = [(w, chain) for w, chain in chains if chain.estimator.primitive in _FIT_THE_MEDIAN] or chains
        if setting.rows * setting.width > _ONE_MEMBER_CELLS:
            chains = chains[:1]
        if chains:
            found.setdefault(frozenset(chain.key for _, chain in chains), (pipeline.name, chains))
    return list(found.values())


def _record(name: str, score: float = math.nan, seconds: float | None = None, problem: str | None = None) -> dict:
    return {"name": name, "score": None if math.isnan(score) else score, "seconds": seconds, "problem": problem}


@dataclass
class _Search:
    validator: run.Validator
    deadline: float
    reweigh: bool
    """Whether the members of a vote may be given other weights than the vote's own."""
    tried: list[Mixture] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)

    @property
    def keeps_fold(self) -> bool:
        return len(self.validator.folds) == 1 and self.validator.x.size > _KEEP_FOLD_CELLS

    @property
    def ratio(self) -> float:
        """The seconds that a pipeline's final fits take, for each second of its trial."""
        rows = len(self.validator.y) / sum(len(train) for train, _ in self.validator.folds)
        return (_REFITS - self.keeps_fold) * rows

    def attempt(self, feasible: list[tuple[str, Chains]], count: int) -> None:
        for name, chains in feasible:
            owed = self.ratio * sum(t.seconds for _, t in self.mixture()) if self.deadline < math.inf else 0.0
            if len(self.tried) == count or time.monotonic() + owed > self.deadline:
                break
            started, trials = time.monotonic(), []
            for weight, chain in chains:
                fresh = chain.key not in self.validator.trials
                seconds = (self.deadline - time.monotonic() - owed) / (1 + self.ratio)
                # A member may not take all the time that is left, unless it has no fellows and nothing went before.
                trial = self.validator.run(chain, seconds * (0.6 if self.tried or len(chains) > 1 else 1))
                trials.append((weight, trial))
                owed += trial.seconds * self.ratio if fresh and not trial.problem else 0
            self._note(name, trials, round(time.monotonic() - started, 2))

    def _note(self, name: str, trials: Mixture, seconds: float) -> None:
        metric, score = self.validator.setting.metric, math.nan
        problem = next((f"{trial.pipeline.name}: {trial.problem}" for _, trial in trials if trial.problem), None)
        if (predictions := run.mean_prediction(trials)) is None:
            log.info("Skipped pipeline %s", problem)
        else:
            self.tried.append([(weight, trial) for weight, trial in trials if not trial.problem])
            score = metrics.score(metric, self.validator.truth, predictions)
            log.info("Pipeline %s: %s %.4g on the inner folds", name, metric, score)
        self.records.append(_record(name, score, seconds, problem))

    def mixture(self) -> Mixture:
        """The members of the pipelines so far, with their weights, the heaviest first."""
        if not self.tried:
            return []
        trials = {id(trial): trial for mixture in self.tried for _, trial in mixture}
        shares = np.array([[sum(w for w, t in mixture if id(t) == key) for key in trials] for mixture in self.tried])
        shares = np.vstack([shares / shares.sum(axis=1, keepdims=True), *([np.eye(len(trials))] * self.reweigh)])
        rows = slice(None, None, 1 + len(self.validator.truth) // _WEIGHING_ROWS)
        members = np.array([t.predictions[rows] for t in trials.values() if t.predictions is not None])
        options = np.tensordot(shares, members, 1)
        weights = greedy_weights(options, self.validator.truth[rows], self.validator.setting.metric) @ shares
        weighted = sorted(zip(weights.tolist(), trials.values(), strict=True), key=lambda pair: -pair[0])
        return [(weight, trial) for weight, trial in weighted if weight >= min(_LEAST_WEIGHT, weighted[0][0])]

    def affordable(self) -> Mixture:
        """The heaviest members whose final fits end by the deadline."""
        left = self.deadline - time.monotonic()
        kept: list = []
        for weight, trial in self.mixture():
            if (cost := trial.seconds * self.ratio) <= left or not kept:
                kept.append((weight, trial))
                left -= cost
        return kept


def greedy_weights(predictions: NDArray, y: NDArray, metric: str) -> NDArray:
    """Add, with replacement, whichever prediction most improves the mean so far (Caruana et al., 2004).

    Ties, which are common for accuracy and for a perfect ranking, go to the lower squared error.
    """
    target = y if predictions[0].ndim == 1 else np.eye(predictions[0].shape[1])[y]

    def losses(mean: NDArray) -> tuple[float, float]:
        return np.nan_to_num(metrics.loss(metric, y, mean)), np.sum((mean - target) ** 2)

    counts, total = np.zeros(len(predictions)), np.zeros_like(predictions[0])
    for size in range(1, _ROUNDS + 1):
        best = min(range(len(predictions)), key=lambda i: losses((total + predictions[i]) / size))
        counts[best] += 1
        total += predictions[best]
    return counts / _ROUNDS
