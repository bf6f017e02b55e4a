"""What every kind of source looks like once it is open."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

Values = pa.Array | pa.ChunkedArray
Matching = Sequence[tuple[str, pa.Array]]
"""Columns, each with some values. A row is wanted if any of the columns holds one of its values."""


@dataclass(frozen=True)
class Opened:
    names: list[str]
    scan: Callable[[list[str], Matching | None], Iterable[pa.Table]]
    """Some columns, in one batch or more. A source that can skips rows that are not wanted."""
    count: Callable[[], int]
    spelled: bool = False
    """Whether text may spell numbers, as in a CSV file. In other sources text is a category or a time."""
    decimal: str | None = None
    """The decimal mark that the file's other values show, or "?" where even 1.234 is in doubt."""

    def read(self, names: list[str]) -> pa.Table:
        batches = list(self.scan(names, None))
        return batches[0] if len(batches) == 1 else pa.concat_tables(batches, promote_options="permissive")


def in_memory(table: pa.Table, spelled: bool = False, decimal: str | None = None) -> Opened:
    return Opened(table.column_names, lambda names, _: [table.select(names)], lambda: table.num_rows, spelled, decimal)


def from_objects(cells: Sequence[object]) -> Values:
    """A column of Python values, or of their text if they are of several types."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if _is_null(cell) else str(cell) for cell in cells], pa.string())


def _is_null(cell: object) -> bool:
    # Naming pandas' own nulls keeps pandas from being imported.
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell)
