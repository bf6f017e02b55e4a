"""Score pipelines on one table, within the bounds that make a whole catalogue affordable."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import KFold, StratifiedKFold

from joinsmith.pipelines import metrics, run
from joinsmith.pipelines.build import Setting
from joinsmith.pipelines.encode import Columns, Encoding
from joinsmith.pipelines.primitives import Kind
from joinsmith.pipelines.spec import Pipeline
from joinsmith.recommend.shape import MEASURED_ROWS

FOLDS = 3
FOREST_TREES = 40
CPU_SECONDS = 10


def sample(columns: Columns, y: Any, kind: Kind) -> tuple[Columns, NDArray]:
    """At most `MEASURED_ROWS` rows in a fixed random order, with classes as codes."""
    rows = np.random.default_rng(0).permutation(len(y))[:MEASURED_ROWS]
    target = np.asarray(y)[rows]
    target = target.astype(float) if kind == "regression" else pd.factorize(target, sort=True)[0]
    return {name: np.asarray(columns[name])[rows] for name in columns}, target


def validator(columns: Columns, y: Any, kind: Kind) -> run.Validator:
    columns, y = sample(columns, y, kind)
    encoding = Encoding.learn(columns)
    classes = 0 if kind == "regression" else int(y.max()) + 1
    metric = {"binary": "auc", "multiclass": "accuracy", "regression": "rmse"}[kind]
    setting = Setting(kind, metric, classes, encoding.layout, len(y), forest_trees=FOREST_TREES)
    with run.steady():
        folds = list((StratifiedKFold if classes else KFold)(FOLDS).split(y, y))
    # Processor time, so that a busy machine builds the same catalogue.
    return run.Validator(encoding.matrix(columns), y, setting, folds, time.process_time)


def quality(table: run.Validator, predictions: NDArray) -> float:
    """AUC, accuracy, or R² with a floor of 0: one scale from useless to perfect for every table."""
    score = metrics.score(table.setting.metric, table.truth, predictions)
    return score if table.setting.classes else max(0.0, 1 - score**2 / float(np.var(table.truth)))


def measure(table: run.Validator, pipelines: Sequence[Pipeline]) -> Iterator[dict[str, Any]]:
    """One cell for each pipeline: its score, or the problem that it met."""
    with run.steady():
        for pipeline in pipelines:
            trials = [(weight, table.run(chain, CPU_SECONDS)) for weight, chain in pipeline.chains()]
            parts = [weight * trial.predictions for weight, trial in trials if trial.predictions is not None]
            problem = next((trial.problem for _, trial in trials if trial.problem), None)
            score = None if problem else round(quality(table, np.sum(parts, axis=0)), 5)
            seconds = round(sum(trial.seconds for _, trial in trials), 2)
            yield {"pipeline": pipeline.key, "score": score, "seconds": seconds, "problem": problem}
