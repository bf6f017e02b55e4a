"""Read the records that were released with the AutoML paper: human solutions, and other systems' choices."""

import ast
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from joinsmith.errors import JoinsmithError
from joinsmith.pipelines.parse import parse
from joinsmith.pipelines.spec import Pipeline, Step

_FIELDS = ("preprocessing", "extractor", "selector", "estimator1", "estimator2", "estimator3", "postprocessing")
_LIBRARIES = ("sklearn", "xgboost", "lightgbm", "keras", "tensorflow", "torch", "lasagne", "scipy")
_ABBREVIATIONS = {
    short: primitive
    for primitive, shorts in {
        "AdaBoost": "AB",
        "DecisionTree": "DT",
        "Dummy": "DUMMY",
        "ExtraTrees": "ExtraTrees",
        "GaussianNB": "GNB nb",
        "KNeighbors": "KNN",
        "LDA": "LDA QDA",
        "LightGBM": "GBT GBC XGB LGB",
        "Linear": "Logit",
        "LinearSVM": "lSVM",
        "MLP": "MLP NN",
        "Perceptron": "Perceptron",
        "RandomForest": "RF",
        "SGD": "SGD passive_aggressive",
        "SVM": "kSVM",
    }.items()
    for short in shorts.split()
}


def records(path: Path) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except (OSError, ValueError) as error:
        raise JoinsmithError(f"Cannot read {path} as JSON lines: {error}") from None


def translate(record: dict[str, Any], name: str) -> Pipeline:
    """The pipeline of a record's calls. They were typed into a spreadsheet, so each field is mended and read alone."""
    fields = [_mend(record[f"{field}_call"] or "") for field in _FIELDS]
    try:
        return parse("\n".join(piece for pieces in fields for piece in pieces if _is_python(piece)), name)
    except JoinsmithError as error:
        if "network" in str(error):
            raise
    first = " ".join(fields[3])
    if re.search(r"Sequential|Dense", first):
        raise JoinsmithError("The model is a Keras network whose layers are missing or not valid Python.")
    if not re.search(r"\w\s*\(", first):
        raise JoinsmithError("The record holds parameters or a name, but no call.")
    if not all(map(_is_python, fields[3])):
        raise JoinsmithError("The estimator's call is not valid Python.")
    raise JoinsmithError("The call is of the solution's own function, or of a class that is not on the allow-list.")


def _mend(field: str) -> list[str]:
    text = re.sub(r"""^\["(.*)"\]$""", r"\1", field.strip(), flags=re.S)
    if not _is_python(text):
        text = re.sub(r"""(?<=[\w'"]) +(?=\w+=)""", ", ", re.sub(r"\s+", " ", re.sub(r"#\d+", "", text)))
    return [piece.strip() for piece in re.split(r"%%%|[$|]", text)]


def _is_python(text: str) -> bool:
    try:
        ast.parse(text)
    except SyntaxError:
        return False
    return True


def libraries(record: dict[str, Any]) -> list[str]:
    named = re.sub(r"\W", "", record["libraries"] or "").lower()
    return [library for library in _LIBRARIES if library in named]


def choice(abbreviations: str, name: str) -> Pipeline | None:
    """A recorded choice such as "GBT,RF,RF". None where the system ran out of memory."""
    counts = Counter(_ABBREVIATIONS[s] for s in abbreviations.replace(" ", "").split(",") if s in _ABBREVIATIONS)
    members = tuple(Pipeline(name, (Step(primitive),)) for primitive in counts)
    if len(members) > 1:
        return Pipeline(name, (Step("Voting", {"weights": list(counts.values())}, members),))
    return next(iter(members), None)
