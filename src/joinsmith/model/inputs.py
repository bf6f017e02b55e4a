"""What the estimators are given: the population's own columns, then the learned features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from joinsmith.engine.threads import in_threads
from joinsmith.features.naming import names
from joinsmith.features.schema import POPULATION, Schema
from joinsmith.features.terms import Column, Feature, column_terms, is_category

Columns = dict[str, NDArray]


@dataclass(frozen=True)
class Inputs:
    own: tuple[Feature, ...]
    features: tuple[Feature, ...]
    columns: Columns


def own_features(schema: Schema, learned: Sequence[Feature]) -> tuple[Feature, ...]:
    """The population's numbers under their own names, and what is read from its times under new ones.

    Those that are among the learned features already are left out.
    """
    taken = {feature.term for feature in learned}
    terms = [term for term in column_terms(schema, ()) if not is_category(schema, term) and term not in taken]
    named = zip(terms, names(schema, terms, [feature.name for feature in learned]), strict=True)
    return tuple(Feature(term.name if isinstance(term, Column) else name, term, "own", 0.0) for term, name in named)


def own_categories(schema: Schema) -> list[str]:
    return [name for name in schema.readable(()) if schema.tables[POPULATION].columns[name].kind == "category"]


def input_columns(schema: Schema, rows: pa.Table, features: Sequence[Feature], matrix: NDArray) -> Columns:
    """The categories of some conformed rows, and each feature's column of the engine's matrix."""
    # Objects, since an estimator would take an integer code for a quantity.
    columns = {name: _objects(rows[name]) for name in own_categories(schema)}
    columns.update(zip((feature.name for feature in features), matrix.T, strict=True))
    return columns or {"constant": np.zeros(rows.num_rows, np.float32)}


def feature_table(features: Sequence[Feature], matrix: NDArray, threads: int = 1) -> pa.Table:
    """The engine's matrix with names, and with nulls for its NaNs."""
    columns = in_threads(partial(pa.array, from_pandas=True), matrix.T, threads)
    # Arrow counts a table's rows by its columns, and there may be none.
    return pa.table([*columns, pa.nulls(len(matrix))], [*(f.name for f in features), ""]).drop_columns("")


def take(columns: Columns, rows: NDArray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _objects(column: pa.ChunkedArray) -> NDArray:
    if pa.types.is_string(column.type):
        return column.to_numpy()
    return np.array(column.to_pylist(), object)
