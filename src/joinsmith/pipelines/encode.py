"""Any table as one float32 matrix: numbers, parts of dates, codes of categories and counts of words."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from joinsmith.pipelines.primitives import Role

Columns = Mapping[str, Any]
"""One array per name; a pandas frame will do. The array's type says whether it holds numbers, dates or labels."""
Layout = Mapping[Role, list[int]]
"""The positions in the matrix of each sort of column."""

MAX_LEVELS = 2000
MAX_WORDS = 200
WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "date", "category", "text"]
    values: tuple[str, ...] = ()
    """A category's levels, coded from 1, with 0 for every other. Or the words that are counted in a text."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return {value: position for position, value in enumerate(self.values)}

    @property
    def width(self) -> int:
        return {"date": 4, "text": len(self.values)}.get(self.kind, 1)


@dataclass(frozen=True)
class Encoding:
    columns: tuple[Column, ...]

    @classmethod
    def learn(cls, table: Columns) -> "Encoding":
        return cls(tuple(column for name in table for column in _learn(name, np.asarray(table[name]))))

    @cached_property
    def layout(self) -> Layout:
        roles: dict[str, Role] = {"number": "numbers", "date": "numbers", "category": "categories", "text": "words"}
        found = [roles[column.kind] for column in self.columns for _ in range(column.width)]
        return {role: [i for i, other in enumerate(found) if other == role] for role in roles.values()}

    def matrix(self, table: Columns) -> NDArray[np.float32]:
        """Infinities become NaN, which stands for null."""
        out = np.empty((len(table[self.columns[0].name]), sum(map(len, self.layout.values()))), np.float32)
        at = 0
        with np.errstate(over="ignore"):
            for column in self.columns:
                if column.kind == "number":
                    out[:, at] = table[column.name]
                    at += 1
                else:
                    out[:, at : at + column.width] = _encode(column, np.asarray(table[column.name]))
                    at += column.width
        out[np.isinf(out)] = np.nan
        return out


def _labels(values: NDArray) -> list[str]:
    """Nulls of every library become the empty label."""
    return [
        "" if value is None or type(value).__name__ == "NAType" or value != value else str(value) for value in values
    ]


def _learn(name: str, values: NDArray) -> list[Column]:
    if values.dtype.kind in "biuf":
        return [Column(name, "number")]
    if values.dtype.kind == "M":
        return [Column(name, "date")]
    labels = _labels(values)
    counts = Counter(labels)
    columns = [Column(name, "category", _frequent(counts, MAX_LEVELS, 2))]
    if len(counts) > max(20, len(labels) / 4):
        texts = [set(WORD.findall(label.lower())) for label in labels[:: 1 + len(labels) // 50_000] if label]
        words = _frequent(Counter(word for text in texts for word in text), MAX_WORDS, max(8, len(texts) // 200))
        if words and np.mean([len(text) for text in texts]) >= 2.5:
            columns.append(Column(name, "text", words))
    return columns


def _frequent(counts: Counter[str], most: int, least: int) -> tuple[str, ...]:
    ranked = sorted((-count, value) for value, count in counts.items() if count >= least)
    return tuple(sorted(value for _, value in ranked[:most]))


def _encode(column: Column, values: NDArray) -> NDArray:
    if column.kind == "date":
        times = values.astype("datetime64[s]")
        days = (times - np.datetime64(0, "s")) / np.timedelta64(1, "D")
        month = np.where(np.isnat(times), np.nan, times.astype("datetime64[M]").astype(np.int64) % 12 + 1)
        return np.column_stack([days, month, (np.floor(days) + 3) % 7, times.astype(np.int64) // 3600 % 24 + 0 * days])
    positions = column.positions
    if column.kind == "category":
        return np.array([positions.get(label, -1) + 1 for label in _labels(values)])[:, None]
    counts = np.zeros((len(values), column.width), np.float32)
    for row, label in enumerate(_labels(values)):
        for word in WORD.findall(label.lower()):
            if word in positions:
                counts[row, positions[word]] += 1
    return counts
