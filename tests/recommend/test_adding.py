import json

import pytest

import joinsmith as js
from tests.retailer import write_retailer

BEES = "Hives weighed each night by beekeepers. Predict which colony will swarm next week."


def test_a_solution_is_recommended_for_its_like_until_it_is_removed(encoder, run, tmp_path):
    (script := tmp_path / "bees.py").write_text("import sklearn\nKNeighborsClassifier(n_neighbors=11)")
    add = "catalog", "add", script, "--description", BEES, "--kind", "binary"
    run(*add)
    assert js.recommend(BEES, kind="binary", method="description")[0].call == "KNeighborsClassifier(n_neighbors=11)"
    assert js.recommend(BEES, kind="binary")[1].name == "own-bees"
    assert "already has" in run(*add, code=2).err
    run("catalog", "remove", "bees")
    assert "own-bees" not in [each.name for each in js.recommend(BEES, kind="binary", method="description")]
    assert 'no "bees"' in run("catalog", "remove", "bees", code=2).err


def test_a_solution_needs_a_description_and_the_right_kind(encoder, run, tmp_path):
    (script := tmp_path / "bees.py").write_text("GaussianNB()")
    assert "--description" in run("catalog", "add", script, code=2).err
    assert "not for a" in run("catalog", "add", script, "--description", BEES, "--kind", "regression", code=2).err


@pytest.mark.slow
def test_a_task_is_scored_and_becomes_the_nearest_dataset(encoder, run, tmp_path):
    run("catalog", "add", write_retailer(tmp_path), "--name", "hives", "--description", BEES)
    results = json.loads(run("catalog", "show", "hives", "--json").out)
    assert len(results) >= 48
    ranking = js.recommend(BEES, kind="binary", method="description")
    assert (ranking.neighbours[0].name, ranking[0].name) == ("hives", results[0]["pipeline"])
