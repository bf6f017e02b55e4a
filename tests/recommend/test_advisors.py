import sys

import numpy as np
import pytest

from joinsmith.errors import JoinsmithError, JoinsmithWarning
from joinsmith.recommend import advisors
from tests.pipelines.tables import awkward, fitted


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["multiclass", "regression"])
@pytest.mark.parametrize(("name", "seconds"), [("flaml", 2), ("tpot", 30)])
def test_a_live_advisors_choice_runs_as_a_pipeline(name, seconds, kind):
    pytest.importorskip(name)
    frame, y = awkward(kind, 300)
    model = fitted([advisors.ask(name, frame, np.asarray(y), kind, seconds)], frame, y, kind, count=1)
    predicted = model.predict(frame)
    assert model.members[0].pipeline.name == name
    assert np.corrcoef(y, predicted if kind == "regression" else predicted @ [0, 1, 2])[0, 1] > 0.7


def test_an_advisor_that_fails_costs_only_its_advice():
    pytest.importorskip("flaml")
    with pytest.warns(JoinsmithWarning, match="goes on without"):
        assert advisors.ask("flaml", {"x": np.arange(30.0)}, np.full(30, np.nan), "regression", 1) is None


def test_an_unknown_or_absent_advisor_is_named(monkeypatch):
    with pytest.raises(JoinsmithError, match='Did you mean "flaml"'):
        advisors.check_advisor("flam")
    monkeypatch.setitem(sys.modules, "tpot", None)
    with pytest.raises(JoinsmithError, match=r"joinsmith\[tpot\]"):
        advisors.check_advisor("tpot")
