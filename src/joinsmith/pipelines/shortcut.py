"""Apply fitted scikit-learn steps without their checks of the input, which cost milliseconds for a single row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn import compose, ensemble, impute, linear_model, pipeline, preprocessing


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
            blocks = []
            for i, (levels, rare) in enumerate(zip(step.categories_, _rare_levels(step), strict=True)):
                hot = x[:, [i]] == levels
                blocks += [hot] if rare is None else [hot[:, ~rare], hot[:, rare].any(axis=1, keepdims=True)]
            return np.hstack(blocks).astype(np.float64)
    return step.transform(x)


def _rare_levels(encoder: preprocessing.OneHotEncoder) -> list[NDArray | None]:
    pairs = zip(encoder.categories_, encoder.infrequent_categories_, strict=True)
    return [None if rare is None else np.isin(levels, rare) for levels, rare in pairs]


def estimate(model: Any, x: NDArray) -> NDArray:
    """Equal to `model.predict_proba(x)` for a classifier, and `model.predict(x)` otherwise."""
    match model:
        case ensemble.RandomForestClassifier() | ensemble.ExtraTreesClassifier():
            return _mean_of_trees(model, x)
        case ensemble.RandomForestRegressor() | ensemble.ExtraTreesRegressor():
            return _mean_of_trees(model, x)[:, 0]
        case linear_model.Ridge():
            return x @ model.coef_ + model.intercept_
        case linear_model.LogisticRegression():
            margin = x @ model.coef_.T + model.intercept_
            return softmax(margin, axis=1) if margin.shape[1] > 1 else expit(np.hstack([-margin, margin]))
        case compose.TransformedTargetRegressor():
            return estimate(model.regressor_, x) * model.transformer_.scale_ + model.transformer_.mean_
    return model.predict_proba(x) if hasattr(model, "predict_proba") else model.predict(x)


def _mean_of_trees(forest: Any, x: NDArray) -> NDArray:
    # A fixed order of summing also keeps the result the same at any number of threads.
    x = np.ascontiguousarray(x, np.float32)
    return sum(tree.tree_.predict(x) for tree in forest.estimators_) / len(forest.estimators_)
