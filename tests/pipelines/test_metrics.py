import numpy as np
import pytest
from sklearn import metrics

from joinsmith.pipelines.metrics import score

RANDOM = np.random.default_rng(0)
Y, CHANCE = RANDOM.integers(0, 2, 200), RANDOM.integers(1, 10, 200) / 10.5


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("auc", metrics.roc_auc_score(Y, CHANCE)),
        ("average_precision", metrics.average_precision_score(Y, CHANCE)),
        ("logloss", metrics.log_loss(Y, CHANCE)),
        ("accuracy", metrics.accuracy_score(Y, CHANCE > 0.5)),
        ("mae", metrics.mean_absolute_error(Y, CHANCE)),
        ("rmse", metrics.root_mean_squared_error(Y, CHANCE)),
    ],
)
def test_a_score_with_ties_equals_scikit_learns(metric, expected):
    predicted = CHANCE if metric in ("mae", "rmse") else np.column_stack([1 - CHANCE, CHANCE])
    assert score(metric, Y, predicted) == pytest.approx(expected)
