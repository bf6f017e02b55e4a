import numpy as np
import pytest

from joinsmith.learn.objective import Gradients, fit_line, gain, sums, z_score


def test_the_gain_is_that_of_weighted_least_squares_with_an_intercept_for_nulls():
    random = np.random.default_rng(0)
    f, h = np.where(random.random(500) < 0.3, np.nan, random.normal(5, 2, 500)), random.uniform(0.1, 1, 500)
    g = h * (np.nan_to_num(f, nan=9) + random.normal(size=500))
    design = np.c_[~np.isnan(f), np.nan_to_num(f), np.isnan(f)]
    step = design @ np.linalg.lstsq(design * np.sqrt(h)[:, None], g / np.sqrt(h))[0]

    found, total = sums(f, Gradients(g, h)), np.array([h.sum(), g.sum()])

    assert gain(fit_line(found, total), found, total) == pytest.approx(2 * g @ step - h @ step**2, rel=1e-4)


def test_copies_of_a_row_within_its_unit_add_no_certainty():
    savings, units = np.array([1.0, 2.0, -1.0, 2.0]), np.arange(4)

    assert z_score(savings, units) == pytest.approx(4 / np.sqrt(10))
    assert z_score(np.tile(savings, 9), np.tile(units, 9)) == pytest.approx(4 / np.sqrt(10))
