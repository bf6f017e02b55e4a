"""The metrics of a task. Predictions are numbers for regression, and otherwise a row of probabilities per class."""

import numpy as np
from numpy.typing import NDArray

HIGHER_IS_BETTER = ("auc", "average_precision", "accuracy")


def score(metric: str, y: NDArray, predicted: NDArray) -> float:
    """The metric's value. A ranking metric is a mean over the classes that can be ranked, and NaN if none can."""
    match metric:
        case "rmse":
            return float(np.sqrt(np.mean((predicted - y) ** 2)))
        case "mae":
            return float(np.mean(np.abs(predicted - y)))
        case "accuracy":
            return float(np.mean(predicted.argmax(axis=1) == y))
        case "logloss":
            return float(-np.mean(np.log(np.maximum(predicted[np.arange(len(y)), y], 1e-15))))
    classes = [1] if predicted.shape[1] == 2 else range(predicted.shape[1])
    areas = [_area(metric, y == c, predicted[:, c]) for c in classes if 0 < np.sum(y == c) < len(y)]
    return float(np.mean(areas)) if areas else np.nan


def loss(metric: str, y: NDArray, predicted: NDArray) -> float:
    """The score, signed so that lower is better."""
    return score(metric, y, predicted) * (-1 if metric in HIGHER_IS_BETTER else 1)


def _area(metric: str, positive: NDArray, probability: NDArray) -> float:
    # Weighting an ensemble scores thousands of mixtures, and scikit-learn's checks would be most of that time.
    _, level = np.unique(-probability, return_inverse=True)
    hits, rows = np.bincount(level, positive), np.bincount(level)
    if metric == "average_precision":
        return np.sum(hits * hits.cumsum() / rows.cumsum()) / hits.sum()
    misses = rows - hits
    return np.sum(misses * (hits.cumsum() - hits / 2)) / (hits.sum() * misses.sum())
