"""The columns that joins compare: their shared types, and whether they are unique."""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from joinsmith.features.schema import ColumnType, Join
from joinsmith.sources.columns import FLOAT, INTEGER, TEXT
from joinsmith.sources.times import TIME

Place = tuple[str, str]
"""A table and one of its columns."""


def linked(joins: Iterable[Join], place: Place) -> set[Place]:
    """A column, and all that joins compare it with, directly or through others."""
    pairs = [{(join.left, left), (join.right, right)} for join in joins for left, right in join.on]
    group = {place}
    while more := [pair for pair in pairs if len(pair & group) == 1]:
        group = group.union(*more)
    return group


def arrow_type(joins: Sequence[Join], place: Place, column: Callable[[Place], ColumnType]) -> pa.DataType:
    """The type that the engine reads a column in. Linked categories take the one that holds all their values."""
    kind = column(place).kind
    if kind != "category":
        return TIME if kind == "time" else FLOAT
    if column(place).stored == "text":
        return TEXT
    stored = {column(other).stored for other in linked(joins, place)}
    return TEXT if "text" in stored else FLOAT if "float" in stored else INTEGER


def repeated_key(keys: pa.Table) -> str | None:
    """A key that several rows have, for a message. Null keys match nothing, so they may repeat."""
    keys = keys.drop_null()
    names = [str(position) for position in range(keys.num_columns)]
    # In a table of events the first rows already show one, which saves hashing millions.
    for rows in (keys.slice(0, 50_000), keys) if keys.num_rows > 200_000 else (keys,):
        counts = rows.rename_columns(names).group_by(names, use_threads=False).aggregate([([], "count_all")])
        if counts.num_rows < rows.num_rows:
            row = pc.index(pc.greater(counts["count_all"], 1), True).as_py()
            return ", ".join(f"{name} = {counts[str(at)][row]}" for at, name in enumerate(keys.column_names))
    return None
