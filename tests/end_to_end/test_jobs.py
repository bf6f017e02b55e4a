"""Four generated jobs with the quirks of real tables. Each hides a trap that would give its target away."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import joinsmith as js
from tests.retailer import by_sql

START = pd.Timestamp("2024-01-01")
OPTIONS = {"max_features": 30, "threads": 1}
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_lightgbm")]


def day(offsets):
    return START + pd.to_timedelta(offsets, "D")


def join(right, on, **options):
    return {"left": "population", "right": right, "on": {on: on}, **options}


def assert_the_sql_agrees(model, rows, **tables):
    rows = rows[:: 1 + len(rows) // 500]
    executed = by_sql(model.sql(), population=rows.assign(place=range(len(rows))), **tables).sort_values("place")
    for name, values in model.features(rows).items():
        np.testing.assert_allclose(executed[name].astype(float), values, atol=1e-6 * values.abs().max(), err_msg=name)


def test_churn_with_a_history_of_valid_from_and_valid_to():
    """The current plan decides. A churner's last plan ends soon after the prediction, and another row says so."""
    random, customers, plans = np.random.default_rng(0), 4_000, np.array(["monthly", "yearly", "family"])
    now, chosen = random.integers(400, 700, customers), random.integers(0, 3, (3, customers))
    chance = expit(np.array([1.0, -2.0, -0.5])[chosen[2]])
    churned = random.random(customers) < chance
    starts = now - random.integers(1, 130, (3, customers)).cumsum(axis=0)[::-1]
    ends = np.vstack([starts[1:], np.where(churned, now + random.integers(1, 30, customers), np.nan)])
    past = {"valid_from": day(starts.ravel()), "valid_to": day(ends.ravel()), "plan": plans[chosen.ravel()]}
    closed = {"customer": np.flatnonzero(churned), "valid_from": day(ends[2, churned]), "plan": "cancelled"}
    history = pd.concat([pd.DataFrame({"customer": np.tile(np.arange(customers), 3), **past}), pd.DataFrame(closed)])
    rows = pd.DataFrame({"customer": np.arange(customers), "time": day(now), "churned": churned})
    train, test = rows[now < 620], rows[now >= 620]
    task = js.Task(
        target="churned",
        population={"source": train, "time": "time", "ignore": ["customer"]},
        tables={"history": {"source": history, "time": "valid_from", "until": "valid_to"}},
        joins=[join("history", "customer")],
    )
    model = js.fit(task, **OPTIONS)

    best = roc_auc_score(test.churned, chance[test.index])
    assert roc_auc_score(test.churned, model.predict(test).probability) == pytest.approx(best, abs=0.03)
    time = rows.time.to_numpy()[history.customer]
    as_it_was = history.assign(valid_to=history.valid_to.where(history.valid_to <= time))[history.valid_from <= time]
    assert model.features(rows, tables={"history": as_it_was}).equals(model.features(rows))
    assert_the_sql_agrees(model, test, history=history)


def test_card_fraud_with_labels_30_days_late():
    """Some merchants always attract fraud. It also strikes a card for days on end, which only late labels show."""
    random, size = np.random.default_rng(0), 24_000
    days = np.sort(random.uniform(0, 240, size))
    card, merchant = random.integers(0, 60, size), random.integers(0, 150, size)
    lasting = random.normal(0, 1.3, 150)[merchant]
    stolen = (random.random((60, 24)) < 0.08)[card, (days // 10).astype(int)]
    fraud = random.random(size) < expit(lasting - 3 + 5 * stolen)
    payments = pd.DataFrame({"card": card, "merchant": merchant, "time": day(days).floor("s"), "fraud": fraud})
    train, test = payments[days < 190], payments[days >= 190]
    task = js.Task(
        target="fraud",
        label_delay="30d",
        population={"source": train, "time": "time", "ignore": ["card", "merchant"]},
        tables={"payments": {"source": payments, "time": "time", "ignore": ["card", "merchant"]}},
        joins=[join("payments", "card", horizon="1s"), join("payments", "merchant", horizon="1s")],
    )
    model = js.fit(task, **OPTIONS)

    assert "gap of 30 days" in model.validation.split
    best = roc_auc_score(test.fraud, lasting[test.index])
    assert best - 0.08 < roc_auc_score(test.fraud, model.predict(test).probability) < best + 0.03
    first = test[:100]
    turned = payments.assign(fraud=fraud ^ (payments.time > first.time.max() - pd.Timedelta(days=30)))
    assert model.features(first, tables={"payments": turned}).equals(model.features(first))
    assert_the_sql_agrees(model, test, payments=payments)


def test_weekly_demand_of_2000_series_at_several_leads():
    """Each series drifts around its own level, and sells double in a promotion, whose week is known in advance."""
    random, series, weeks = np.random.default_rng(0), 2_000, 48
    drift = random.normal(0, 0.04, (series, weeks)).cumsum(axis=1)
    promoted = random.random((series, weeks)) < 0.08
    units = random.poisson(np.exp(random.normal(2.5, 0.4, (series, 1)) + drift) * (1 + promoted))
    item, week = (grid.ravel() for grid in np.indices(units.shape))
    sales = pd.DataFrame({"item": item, "week": day(7 * week), "sold": units.ravel()})
    promotions = pd.DataFrame({"item": item, "announced": day(7 * week - 35), "runs": day(7 * week)})[promoted.ravel()]
    item, made, lead = (grid.ravel() for grid in np.meshgrid(np.arange(series), [15, 22, 29, 36, 43], [1, 2, 4]))
    rows = pd.DataFrame({"item": item, "time": day(7 * made), "lead": lead, "for_week": day(7 * (made + lead))})
    rows["demand"] = units[item, made + lead]
    train, test = rows[made < 43], rows[made == 43]
    task = js.Task(
        target="demand",
        population={"source": train, "time": "time", "ignore": ["item"]},
        tables={
            "sales": {"source": sales, "time": "week"},
            "promotions": {"source": promotions, "time": "announced", "planned": ["runs"]},
        },
        joins=[
            join("sales", "item", horizon="1d"),
            join("promotions", "item") | {"on": {"item": "item", "for_week": "runs"}},
        ],
        validation={"gap": "4w"},
    )
    with pytest.warns(js.JoinsmithWarning, match="promotions matches few rows"):
        model = js.fit(task, **OPTIONS)

    error = root_mean_squared_error(test.demand, model.predict(test).prediction)
    moving_average = root_mean_squared_error(test.demand, units[test.item, 35:43].mean(axis=1))
    assert 0.9 * np.sqrt(test.demand.mean()) < error < 0.85 * moving_average
    assert model.features(test, tables={"sales": sales[sales.week < day(7 * 43)]}).equals(model.features(test))
    assert_the_sql_agrees(model, test, sales=sales, promotions=promotions)


def test_credit_scoring_with_integer_day_offsets_in_cross_val_score():
    """Days count from each application. Late payments of the last 180 decide, and later ones betray the default."""
    random, applicants = np.random.default_rng(0), 3_000
    payer = np.repeat(np.arange(applicants), 24)
    offset, late = random.integers(-720, 0, len(payer)), random.random(len(payer)) < 0.25
    chance = expit(1.2 * np.bincount(payer, late & (offset >= -180)) - 3)
    default = random.random(applicants) < chance
    after = pd.DataFrame({"applicant": np.flatnonzero(default), "day": 20, "status": "late"})
    before = pd.DataFrame({"applicant": payer, "day": offset, "status": np.where(late, "late", "paid")})
    rows = pd.DataFrame({"applicant": np.arange(applicants), "income": random.lognormal(10, 0.5, applicants)})
    task = js.Task(
        target="default",
        population={"time": 0, "time_unit": "d", "ignore": ["applicant"]},
        tables={"payments": {"source": pd.concat([before, after]), "time": "day", "time_unit": "d"}},
        joins=[join("payments", "applicant")],
    )
    booster = LGBMClassifier(n_estimators=40, num_leaves=4, n_jobs=1, verbose=-1)
    pipeline = make_pipeline(js.FeatureLearner(task, **OPTIONS), booster)

    scores = cross_val_score(pipeline, rows, default, cv=3, scoring="roc_auc", error_score="raise")
    assert scores.mean() == pytest.approx(roc_auc_score(default, chance), abs=0.03)
