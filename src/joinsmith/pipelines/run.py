"""Fit and cross-validate pipelines. One that fails or overruns is recorded, not raised."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from joinsmith.pipelines import boost, shortcut
from joinsmith.pipelines.build import Setting, build, too_large
from joinsmith.pipelines.spec import Pipeline

Fold = tuple[NDArray, NDArray]
"""The positions of the rows to train on, and of those to predict."""
MIN_CLASS_ROWS = 6
_BATCH = 20_000
_PROBE_FROM = 2500


@dataclass(frozen=True)
class Fitted:
    transformers: list[Any]
    model: Any
    """A `lightgbm.Booster` or a scikit-learn estimator."""

    def predict(self, x: NDArray, classes: int, threads: int) -> NDArray:
        if len(x) > _BATCH:
            return np.concatenate([self.predict(x[i : i + _BATCH], classes, threads) for i in range(0, len(x), _BATCH)])
        boosted = isinstance(self.model, lightgbm.Booster)
        x = x if boosted and not self.transformers else x.astype(np.float64)
        for step in self.transformers:
            x = shortcut.transform(step, x)
        if boosted:
            return boost.predict(self.model, x, classes, num_threads=threads if len(x) > 100 else 1)
        predicted = shortcut.estimate(self.model, x)
        if not classes or predicted.shape[1] == classes:
            return predicted
        complete = np.zeros((len(x), classes))
        complete[:, self.model.classes_] = predicted
        return complete


@dataclass(frozen=True)
class Trial:
    pipeline: Pipeline
    """With the number of trees filled in, where the folds chose it."""
    seconds: float
    predictions: NDArray | None = None
    """For the folds' test rows, one fold after another."""
    problem: str | None = None


@contextmanager
def steady() -> Iterator[None]:
    """Silence the libraries' advice to their own users, and keep BLAS to one thread so that sums are repeatable."""
    with warnings.catch_warnings(), np.errstate(all="ignore"), threadpool_limits(1):
        warnings.simplefilter("ignore")
        yield


def pad_rare_classes(y: NDArray) -> NDArray:
    """Positions of rows to repeat, so that every class survives the splits inside a stack or a calibration."""
    counts = np.bincount(y)
    rare = np.flatnonzero((counts > 0) & (counts < MIN_CLASS_ROWS))
    return np.array([row for c in rare for row in np.resize(np.flatnonzero(y == c), MIN_CLASS_ROWS - counts[c])], int)


def _padded(x: NDArray, y: NDArray, setting: Setting) -> boost.Rows:
    if setting.classes and len(extra := pad_rare_classes(y)):
        return np.concatenate([x, x[extra]]), np.concatenate([y, y[extra]])
    return x, y


def _transformed(steps: list[Any], x: NDArray, y: NDArray) -> NDArray:
    for step in steps:
        x = step.fit_transform(x.astype(np.float64, copy=False), y)
    return x


def fit(pipeline: Pipeline, x: NDArray, y: NDArray, setting: Setting, deadline: float = math.inf) -> Fitted:
    """Only LightGBM can stop at the deadline; the caller must know that other estimators have the time."""
    *steps, model = (step for _, step in build(pipeline, setting).steps)
    x, y = _padded(x, y, setting)
    x = _transformed(steps, x, y)
    if isinstance(model, lightgbm.LGBMModel):
        return Fitted(steps, boost.train(boost.native_params(model, setting.classes), x, y, deadline))
    return Fitted(steps, model.fit(x.astype(np.float64, copy=False), y))


def needs_tuning(pipeline: Pipeline) -> bool:
    """LightGBM with no `n_estimators` takes its number of trees from the folds."""
    last = pipeline.steps[-1]
    return last.primitive == "LightGBM" and "n_estimators" not in last.params


@dataclass
class Validator:
    """Cross-validation on one table. It remembers each trial, so votes share the work of their members."""

    x: NDArray
    y: NDArray
    setting: Setting
    folds: Sequence[Fold]
    clock: Callable[[], float] = time.monotonic
    trials: dict[str, Trial] = field(default_factory=dict)

    @cached_property
    def truth(self) -> NDArray:
        return np.concatenate([self.y[test] for _, test in self.folds])

    def run(self, pipeline: Pipeline, seconds: float = math.inf) -> Trial:
        if pipeline.key not in self.trials:
            self.trials[pipeline.key] = self._attempt(pipeline, seconds)
        return self.trials[pipeline.key]

    def _attempt(self, pipeline: Pipeline, seconds: float) -> Trial:
        if problem := too_large(pipeline, self.setting.rows, self.setting.width):
            return Trial(pipeline, 0.0, problem=problem)
        started = self.clock()

        def left() -> float:
            return started + seconds - self.clock()

        try:
            pipeline, parts = (self._tune if needs_tuning(pipeline) else self._validate)(pipeline, left)
            if not np.isfinite(predictions := np.concatenate(parts)).all():
                raise ArithmeticError("some predictions are not finite")
        except Exception as error:  # whatever a primitive raises, the other pipelines must still get their turn
            return Trial(pipeline, self.clock() - started, problem=" ".join(str(error).split())[:200] or repr(error))
        return Trial(pipeline, self.clock() - started, predictions)

    def _validate(self, pipeline: Pipeline, left: Callable[[], float]) -> tuple[Pipeline, list[NDArray]]:
        def timed(train: NDArray, test: NDArray) -> tuple[NDArray, float]:
            started = self.clock()
            fitted = fit(pipeline, self.x[train], self.y[train], self.setting, time.monotonic() + left())
            return fitted.predict(self.x[test], self.setting.classes, self.setting.threads), self.clock() - started

        # A fit cannot be interrupted, so its time is foreseen: from a tenth of the rows, then from the last fold.
        train, test = self.folds[0]
        took = 0.0
        if left() < math.inf and len(train) >= _PROBE_FROM:
            took = 8 * timed(train[::10], test[::10])[1]
        parts: list[NDArray] = []
        for train, test in self.folds:
            if took * (len(self.folds) - len(parts)) > left():
                raise TimeoutError("it would overrun its time")
            part, took = timed(train, test)
            parts.append(part)
        return pipeline, parts

    def _tune(self, pipeline: Pipeline, left: Callable[[], float]) -> tuple[Pipeline, list[NDArray]]:
        def prepared(train: NDArray, test: NDArray) -> tuple[boost.Rows, boost.Rows]:
            steps = [step for _, step in build(pipeline, self.setting).steps[:-1]]
            (x, y), x_test = _padded(self.x[train], self.y[train], self.setting), self.x[test]
            x = _transformed(steps, x, y)
            for step in steps:
                x_test = shortcut.transform(step, x_test.astype(np.float64))
            return (x, y), (x_test, self.y[test])

        params = boost.native_params(build(pipeline, self.setting)[-1], self.setting.classes)
        folds = [partial(prepared, *fold) for fold in self.folds]
        chosen, parts = boost.tune(params, folds, self.setting.classes, left)
        # The final fit has more rows than a fold, and they bear more trees.
        growth = min(1.25, math.sqrt(len(self.y) / np.mean([len(train) for train, _ in self.folds])))
        return pipeline.with_params(**chosen | {"n_estimators": round(chosen["n_estimators"] * growth)}), parts
