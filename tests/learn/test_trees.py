import numpy as np
import pytest

from joinsmith.learn.trees import BINS, Problem, boost, digitise, quantile_bins


def test_bins_keep_the_order_of_values_and_a_rare_value_apart():
    values = np.r_[np.nan, np.sort(np.random.default_rng(0).normal(size=1000))]
    bins = quantile_bins(values).astype(int)

    assert bins[0] == 0
    assert (np.diff(bins) >= 0).all()
    assert bins.max() == BINS - 1
    assert len(set(quantile_bins(np.r_[np.zeros(500), 1.0]))) == 2


def naive_tree(bins, g, sample, reached, depth):
    """The step of each row in `reached`, by trying every split. All Hessians are 1, so the ridge is 5 rows."""

    def score(members):
        return g[members].sum() ** 2 / (members.sum() + 5)

    lefts = [
        np.where(column == 0, null_left, column <= cut)
        for column in bins
        for null_left in (False, True)
        for cut in range(1, bins.max() + 1)
    ]
    lefts = [left for left in lefts if min((sample & left).sum(), (sample & ~left).sum()) >= 10]
    best = max(lefts, key=lambda left: score(sample & left) + score(sample & ~left), default=None)
    if not depth or best is None or score(sample & best) + score(sample & ~best) <= score(sample):
        return reached * g[sample].sum() / (sample.sum() + 5)
    return sum(naive_tree(bins, g, sample & side, reached & side, depth - 1) for side in (best, ~best))


@pytest.mark.parametrize("columns", [3, 4, 6, 9])
def test_a_tree_is_the_one_that_trying_every_split_gives(columns):
    random = np.random.default_rng(columns)
    bins = random.integers(0, 7, (columns, 900)).astype(np.uint8)
    target = (bins[0] > 3) + (bins[-2] == 0) * 0.7 + (bins[-1] > 1) * 0.4 + random.normal(0, 0.3, 900)
    held_out, margins = np.arange(900) >= 700, np.zeros(900)
    samples = [(np.arange(columns), np.arange(700, dtype=np.int32))]

    gains = boost(Problem(bins, target, held_out, False, np.inf, 0.5), margins, samples, 2)

    np.testing.assert_allclose(margins, 0.5 * naive_tree(bins, target, ~held_out, True, 2))
    root = 0.5 * target[:700].sum() / 705
    saved = (np.square(target - root) - np.square(target - margins)) / 2
    np.testing.assert_allclose(gains.sum(axis=1), [saved[:700].sum(), saved[700:].sum()])


@pytest.mark.parametrize("count", [0, 1, 2, 7, 256])
def test_digitise_agrees_with_numpy_across_blocks_ties_and_nulls(count):
    values, edges = np.random.default_rng(count).integers(-2, 300, 1500).astype(float), np.arange(float(count))
    values[::11] = np.nan

    assert (digitise(values, edges) == np.where(np.isnan(values), -1, np.searchsorted(edges, values))).all()
