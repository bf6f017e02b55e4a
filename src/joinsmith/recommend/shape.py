"""What `fit` knows of a table beyond its description."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from joinsmith.pipelines.encode import Columns

MEASURED_ROWS = 1500
"""The catalogue's scores come from samples of at most this many rows."""


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    categories: float
    """The share of the columns that hold labels."""
    levels: int
    """The distinct values of the target, in at most `MEASURED_ROWS` rows."""

    @classmethod
    def of(cls, columns: Columns, y: Any) -> "Shape":
        labels = [np.asarray(columns[name][:1]).dtype.kind not in "biufM" for name in columns]
        levels = len(set(np.asarray(y)[:: 1 + (len(y) - 1) // MEASURED_ROWS].tolist()))
        return cls(len(y), len(labels), round(float(np.mean(labels)), 3), levels)

    def vector(self) -> NDArray:
        """Scaled so that a difference of 1 matters about as much in each place."""
        rows = min(self.rows, MEASURED_ROWS)
        return np.array([1.5 * np.log(rows), np.log(self.columns), 1.5 * self.categories, np.log(self.levels) / 2])
