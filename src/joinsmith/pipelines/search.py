"""Try ranked pipelines on inner folds, and combine the best by greedy weighting."""

import logging
import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from joinsmith.pipelines import metrics, run
from joinsmith.pipelines.build import Setting, too_large
from joinsmith.pipelines.encode import Columns, Encoding
from joinsmith.pipelines.ensemble import Ensemble, fit_members
from joinsmith.pipelines.primitives import Kind
from joinsmith.pipelines.spec import Pipeline

log = logging.getLogger("joinsmith")

_ROUNDS = 12
_WEIGHING_ROWS = 50_000
_REFITS = 2.4
"""The fit that ends the search, and the caller's later refit on a quarter more rows."""

Chains = list[tuple[float, Pipeline]]


@dataclass(frozen=True)
class _Candidate:
    trials: list[tuple[float, run.Trial]]
    predictions: NDArray


def default_count(cells: int) -> int:
    """How many pipelines are tried when there is no budget."""
    return 3 if cells <= 2e6 else 2 if cells <= 2e7 else 1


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
    """Try `count` pipelines, or as many as there is time for, and fit the best mixture to all the rows.

    `y` holds numbers, or class codes from 0. `deadline` is a reading of `time.monotonic`; time is left before it
    for one `refit`.
    """
    y = np.asarray(y, float if kind == "regression" else int)
    classes = 0 if kind == "regression" else classes or max(2, int(y.max()) + 1)
    encoding = Encoding.learn(columns)
    x = encoding.matrix(columns)
    setting = Setting(kind, metric, classes, encoding.layout, len(y), threads, seed)
    count = count or (default_count(x.size) if deadline is None else len(pipelines))
    end = math.inf if deadline is None else deadline
    validator = run.Validator(x, y, setting, folds)
    feasible = _feasible(pipelines, setting)
    with run.steady():
        if count == 1 and feasible and deadline is None:
            name, chains = feasible[0]
            log.info("Fitting pipeline %s", name)
            weighted = [(w, validator.run(c).pipeline if run.needs_tuning(c) else c) for w, c in chains]
            records: list[dict[str, Any]] = [{"name": name, "score": None, "seconds": None, "problem": None}]
        else:
            candidates, records = _try(feasible, count, validator, end)
            weighted = _affordable(_mixture(candidates, validator, metric), validator, end)
        return replace(fit_members(weighted, encoding, x, y, setting, end), trials=tuple(records))


def _feasible(pipelines: Sequence[Pipeline], setting: Setting) -> list[tuple[str, Chains]]:
    """Each pipeline as the chains that suit the table's size. A vote goes on without those that do not."""
    found: dict[tuple[str, ...], tuple[str, Chains]] = {}
    for pipeline in pipelines:
        chains = [pair for pair in pipeline.chains() if not too_large(pair[1], setting.rows, setting.width)]
        if chains and pipeline.serves(setting.kind):
            whole = len(chains) == len(pipeline.chains())
            name = pipeline.name if whole else "+".join(chain.name for _, chain in chains)
            found.setdefault(tuple(sorted(chain.key for _, chain in chains)), (name, chains))
    return list(found.values())


def _refit_ratio(validator: run.Validator) -> float:
    """The seconds that a pipeline's final fits take, for each second of its trial."""
    return _REFITS * len(validator.y) / sum(len(train) for train, _ in validator.folds)


def _try(
    feasible: list[tuple[str, Chains]], count: int, validator: run.Validator, deadline: float
) -> tuple[list[_Candidate], list[dict[str, Any]]]:
    setting, ratio = validator.setting, _refit_ratio(validator)
    candidates: list[_Candidate] = []
    records = []
    for name, chains in feasible:
        owed = 0.0
        if deadline < math.inf:
            likely = _mixture(candidates, validator, "logloss" if setting.classes else "rmse")
            owed = sum(trial.seconds for _, trial in likely) * ratio
        if len(candidates) == count or time.monotonic() + owed > deadline:
            break
        started, trials = time.monotonic(), []
        for weight, chain in chains:
            fresh = chain.key not in validator.trials
            seconds = (deadline - time.monotonic() - owed) / (1 + ratio)
            # No one pipeline may take all the time that is left, unless it is the only one.
            trial = validator.run(chain, seconds if count == len(chains) == 1 else 0.6 * seconds)
            trials.append((weight, trial))
            owed += trial.seconds * ratio if fresh and not trial.problem else 0
        problem = next((f"{trial.pipeline.name}: {trial.problem}" for _, trial in trials if trial.problem), None)
        record = {"name": name, "score": None, "seconds": round(time.monotonic() - started, 2), "problem": problem}
        if total := sum(weight for weight, trial in trials if not trial.problem):
            working = [(weight / total, trial) for weight, trial in trials if not trial.problem]
            mean = np.sum([weight * trial.predictions for weight, trial in working if trial.predictions is not None], 0)
            candidates.append(_Candidate(working, mean))
            score = metrics.score(setting.metric, validator.truth, mean)
            record["score"] = None if math.isnan(score) else score
            log.info("Pipeline %s: %s %.4g on the inner folds", name, setting.metric, score)
        else:
            log.info("Skipped pipeline %s", problem)
        records.append(record)
    return candidates, records


def greedy_weights(predictions: Sequence[NDArray], y: NDArray, metric: str) -> NDArray:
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


def _mixture(candidates: list[_Candidate], validator: run.Validator, metric: str) -> list[tuple[float, run.Trial]]:
    if not candidates:
        return []
    rows = slice(None, None, 1 + len(validator.truth) // _WEIGHING_ROWS)
    weights = greedy_weights([candidate.predictions[rows] for candidate in candidates], validator.truth[rows], metric)
    trials = {id(trial): trial for candidate in candidates for _, trial in candidate.trials}
    shares: Counter[int] = Counter()
    for weight, candidate in zip(weights, candidates, strict=True):
        shares.update({id(trial): float(weight * share) for share, trial in candidate.trials})
    return [(share, trials[key]) for key, share in shares.most_common() if share > 0]


def _affordable(mixture: list[tuple[float, run.Trial]], validator: run.Validator, deadline: float) -> Chains:
    """The heaviest members whose final fits end by the deadline."""
    left, kept = deadline - time.monotonic(), []
    for weight, trial in mixture:
        cost = trial.seconds * _refit_ratio(validator)
        if cost <= left or not kept:
            kept.append((weight, trial.pipeline))
            left -= cost
    return kept
