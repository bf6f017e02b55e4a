import time

import numpy as np
import pytest

from joinsmith.pipelines import search
from joinsmith.pipelines.boost import most_rounds
from joinsmith.pipelines.spec import Pipeline, Step, vote
from tests.pipelines.tables import STANDARD, awkward, fitted


def weights(model):
    return {member.pipeline.name: member.weight for member in model.members}


def numbers(rows, columns):
    x = np.random.default_rng(0).normal(size=(columns, rows)).astype(np.float32)
    return {f"x{i}": column for i, column in enumerate(x)}, (x[0] + x[1] * x[2] > 0) * 1


def test_errors_that_cancel_share_the_weight():
    y = np.arange(5000.0)
    assert search.greedy_weights(np.array([y + 1, y - 2, y + 50]), y, "rmse") == pytest.approx(
        [2 / 3, 1 / 3, 0], abs=0.03
    )


def test_the_weights_follow_the_tasks_own_metric():
    y = np.tile([0.0, 0, 0, 0, 10], 1000)
    guesses = np.array([0 * y + 1, 0 * y, 0 * y + 2])
    assert (search.greedy_weights(guesses, y, "mae") @ guesses)[0] < 0.2
    assert (search.greedy_weights(guesses, y, "rmse") @ guesses)[0] > 1.8


def test_a_later_pipeline_that_is_better_gets_most_of_the_weight():
    model = fitted([Pipeline("dummy", (Step("Dummy"),)), "linear"], *awkward("regression", 600), "regression")
    assert weights(model)["linear"] > 0.8


def test_one_pipeline_is_fitted_with_its_own_weights():
    both = vote("both", [(3, Pipeline("dummy", (Step("Dummy"),))), (1, STANDARD["linear"])])
    for deadline in (None, time.monotonic() + 600):
        model = fitted([both, "lightgbm"], *awkward("binary"), "binary", count=1, deadline=deadline)
        assert weights(model) == pytest.approx({"dummy": 0.75, "linear": 0.25})


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.filterwarnings("ignore::joinsmith.errors.JoinsmithWarning")
def test_a_pipeline_that_fails_is_recorded_and_the_next_takes_its_place(count):
    broken = Pipeline("broken", (Step("Linear", {"C": -1}),))
    model = fitted([broken, "naive-bayes"], *awkward("binary"), "binary", count=count)
    assert list(weights(model)) == ["naive-bayes"]
    assert "'C' parameter" in model.trials[0]["problem"]


def test_for_mae_the_model_aims_at_the_median():
    random = np.random.default_rng(0)
    columns, y = {"x": random.random(600)}, random.choice([1.0, 1, 1, 50], 600)
    model = fitted(["vote-booster-linear"], columns, y, "regression", metric="mae", count=1)
    assert np.median(model.predict(columns)) == pytest.approx(1, abs=0.1)  # the mean is 13


def test_a_class_with_one_row_or_none_has_its_column():
    frame, y = awkward("binary")
    y[0] = 3
    predicted = fitted(["lightgbm", "svm", "extra-trees"], frame, y, "multiclass", classes=5).predict(frame)
    assert predicted.shape == (120, 5)
    assert predicted.sum(axis=1) == pytest.approx(1)
    assert predicted[:, [2, 4]].max() < 0.01


def test_without_a_budget_the_threads_change_nothing():
    columns, y = numbers(1100, 100)
    booster = STANDARD["lightgbm-shallow"].with_params(n_estimators=10)
    pipelines = [booster, STANDARD["extra-trees-smooth"].with_params(n_estimators=4)]
    one, two = (fitted(pipelines, columns, y, "binary", threads=threads).predict(columns) for threads in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("seconds", [-1, 1.5])
def test_a_deadline_is_kept_with_a_usable_model(seconds):
    columns, y = numbers(200_000, 20)
    started = time.process_time()
    model = fitted(list(STANDARD)[::-1], columns, y, "binary", deadline=time.monotonic() + seconds)
    assert time.process_time() - started < 4
    assert np.mean(model.predict({k: v[:2000] for k, v in columns.items()}).argmax(axis=1) == y[:2000]) > 0.7


def test_a_large_table_keeps_its_one_folds_model_until_the_refit(monkeypatch):
    monkeypatch.setattr(search, "_KEEP_FOLD_CELLS", 100)
    columns, y, rows = {"x": np.zeros(200)}, np.repeat([0.0, 10], 100), np.arange(200)
    model = fitted(["linear"], columns, y, "regression", folds=[(rows[:100], rows[100:])])
    assert model.predict(columns) == pytest.approx(0)
    assert model.refit(columns, y).predict(columns) == pytest.approx(5)


@pytest.mark.parametrize("classes", [1, 3, 26])
def test_many_classes_do_not_multiply_a_boosters_trees(classes):
    assert 2500 <= most_rounds((10_000, 16), classes) * classes <= 3000
