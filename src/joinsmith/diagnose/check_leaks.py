"""Finding inputs that predict the target too well to be honest."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from joinsmith.errors import warn

MIN_ROWS = 40
MAX_TRIED = 12
MAX_NAMED = 3
SUSPECT_CLASSIFIER = 0.9
SUSPECT_REGRESSOR = 0.98


def check_leaks(inputs: Mapping[str, NDArray], y: NDArray, target: str, classify: bool) -> None:
    """Warn of the inputs, named in words, that each explain nearly all of the target. Give the rows in random order."""
    if len(y) < MIN_ROWS:
        return
    # Ranks keep a few huge values from deciding the matter.
    y = y if classify else pd.Series(y).rank().to_numpy()
    suspect = SUSPECT_CLASSIFIER if classify else SUSPECT_REGRESSOR
    tried = sorted(inputs, key=lambda name: _roughness(inputs[name], y, classify))[:MAX_TRIED]
    shares = {name: share for name in tried if (share := _explained(inputs[name], y, classify)) >= suspect}
    for name in sorted(shares, key=lambda name: -shares[name])[:MAX_NAMED]:
        warn(
            f'Possible leak: {name} alone predicts "{target}" almost perfectly, with {shares[name]:.0%} less error'
            " than a constant guess. If it is not known at the prediction time, ignore the column or give its join a"
            " horizon."
        )


def _roughness(values: NDArray, y: NDArray, classify: bool) -> float:
    """How much the target changes between rows with neighbouring values. It costs one sort, and is low for a leak."""
    steps = np.diff(y[np.argsort(pd.factorize(values)[0] if values.dtype == object else values, kind="stable")])
    return float(np.count_nonzero(steps) if classify else np.sum(steps**2))


def _explained(values: NDArray, y: NDArray, classify: bool) -> float:
    """The share of a constant guess's error that a small tree on one input removes, on rows that it has not seen."""
    half = len(y) // 2
    if values.dtype == object:
        levels = pd.factorize(values, use_na_sentinel=False)[0]
        values = pd.Series(y[:half]).groupby(levels[:half]).median().reindex(levels).to_numpy()
    # Ranks stay apart in the tree's float32, and give nulls a place of their own.
    x = pd.Series(values).rank(method="dense", na_option="top").to_numpy()[:, None]
    if not classify:
        tree = DecisionTreeRegressor(max_leaf_nodes=32, random_state=0)
        return tree.fit(x[:half], y[:half]).score(x[half:], y[half:]) if np.ptp(y[half:]) else 0.0
    counts = np.bincount(y[half:])
    # With many classes in few rows, the tree would warn that the target looks like a quantity.
    if (constant := counts.sum() - counts.max()) < 5 or 2 * len(counts) > half:
        return 0.0
    tree = DecisionTreeClassifier(max_leaf_nodes=2 * len(counts) + 4, min_samples_leaf=3, random_state=0)
    return 1 - np.sum(tree.fit(x[:half], y[:half]).predict(x[half:]) != y[half:]) / constant
