"""Apply fitted scikit-learn steps without their checks of the input, which cost milliseconds for a single row."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn import compose, impute, linear_model, neural_network, pipeline, preprocessing

_ONE_HOT_COLUMNS: WeakKeyDictionary[Any, tuple[NDArray, NDArray]] = WeakKeyDictionary()


def transform(step: Any, x: NDArray) -> NDArray:
    """Equal to `step.transform(x)`."""
    match step:
        case "passthrough":
            return x
        case pipeline.Pipeline():
            for _, inner in step.steps:
                x = transform(inner, x)
            return x
        case compose.ColumnTransformer():
            parts = [transform(inner, x[:, columns]) for _, inner, columns in step.transformers_]
            return np.hstack([part if isinstance(part, np.ndarray) else part.toarray() for part in parts])
        case impute.SimpleImputer(add_indicator=True):
            null = np.isnan(x)
            return np.hstack([np.where(null, step.statistics_, x), null[:, step.indicator_.features_]])
        case preprocessing.StandardScaler():
            return (x - step.mean_) / step.scale_
        case preprocessing.FunctionTransformer():
            return step.func(x) if step.func else x
        case preprocessing.OneHotEncoder():
            return _one_hot(step, x)
        case preprocessing.OrdinalEncoder():
            return np.column_stack([_places(levels, x[:, i]) for i, levels in enumerate(step.categories_)]) * 1.0
        case preprocessing.TargetEncoder() if step.target_type_ != "multiclass":
            places = [_places(levels, x[:, i]) for i, levels in enumerate(step.categories_)]
            pairs = zip(places, step.encodings_, strict=True)
            return np.column_stack([np.where(at < 0, step.target_mean_, means[at]) for at, means in pairs])
        case preprocessing.SplineTransformer(extrapolation="constant", include_bias=True):
            ends = [(spline.t[spline.k], spline.t[-spline.k - 1]) for spline in step.bsplines_]
            x = np.clip(x, *np.transpose(ends))
            return np.hstack([spline(x[:, i]) for i, spline in enumerate(step.bsplines_)])
    return step.transform(x)


def _places(levels: NDArray, values: NDArray) -> NDArray:
    """Where each value stands among the sorted levels, or -1."""
    at = np.minimum(levels.searchsorted(values), len(levels) - 1)
    return np.where(levels[at] == values, at, -1)


def _one_hot(encoder: preprocessing.OneHotEncoder, x: NDArray) -> NDArray:
    if encoder not in _ONE_HOT_COLUMNS:
        _ONE_HOT_COLUMNS[encoder] = _one_hot_columns(encoder)
    keys, columns = _ONE_HOT_COLUMNS[encoder]
    at = _places(keys, x * x.shape[1] + np.arange(x.shape[1]))
    out = np.zeros((len(x), columns.max() + 1))
    out[np.nonzero(at >= 0)[0], columns[at[at >= 0]]] = 1
    return out


def _one_hot_columns(encoder: preprocessing.OneHotEncoder) -> tuple[NDArray, NDArray]:
    """A sorted key for each pair of a code and its input column, and the output column that it sets."""
    keys, columns, start = [], [], 0
    for i, (levels, rare) in enumerate(zip(encoder.categories_, encoder.infrequent_categories_, strict=True)):
        common = ~np.isin(levels, [] if rare is None else rare)
        keys.append(levels * len(encoder.categories_) + i)
        columns.append(start + np.where(common, common.cumsum() - 1, common.sum()))
        start = columns[-1].max() + 1
    order = np.argsort(np.concatenate(keys))
    return np.concatenate(keys)[order], np.concatenate(columns)[order]


def estimate(model: Any, x: NDArray) -> NDArray:
    """Equal to `model.predict_proba(x)` for a classifier, and `model.predict(x)` otherwise."""
    match model:
        case linear_model.Ridge():
            return x @ model.coef_ + model.intercept_
        case linear_model.LogisticRegression():
            return _probabilities(x @ model.coef_.T + model.intercept_)
        case neural_network.MLPClassifier(activation="relu") | neural_network.MLPRegressor(activation="relu"):
            for weights, bias in zip(model.coefs_[:-1], model.intercepts_[:-1], strict=True):
                x = np.maximum(x @ weights + bias, 0)
            x = x @ model.coefs_[-1] + model.intercepts_[-1]
            return _probabilities(x) if hasattr(model, "classes_") else x[:, 0]
        case compose.TransformedTargetRegressor():
            return estimate(model.regressor_, x) * model.transformer_.scale_ + model.transformer_.mean_
    return model.predict_proba(x) if hasattr(model, "predict_proba") else model.predict(x)


def _probabilities(margin: NDArray) -> NDArray:
    return softmax(margin, axis=1) if margin.shape[1] > 1 else expit(np.hstack([-margin, margin]))
