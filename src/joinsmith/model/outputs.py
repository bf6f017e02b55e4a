"""Putting predictions beside the rows that they are for."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from joinsmith.errors import warn
from joinsmith.sources import like


def beside(rows: pa.Table, results: pa.Table) -> pa.Table:
    rows = rows.drop_columns(_replaced(rows.column_names, results))
    return pa.table(rows.columns + results.columns, rows.column_names + results.column_names)


def beside_frame(rows: Any, results: pa.Table) -> Any:
    """The caller's own frame or dict with further columns, so that its types and its index stay as they were."""
    if isinstance(rows, Mapping):
        return {**rows, **like(results, rows)}
    library = type(rows).__module__.partition(".")[0]
    if library == "polars":
        rows = rows.lazy().collect()
        return rows.drop(_replaced(rows.columns, results)).hstack(like(results, rows))
    if hasattr(rows, "iloc"):
        replaced = _replaced(rows.columns, results)
        frame = rows.drop(columns=replaced) if replaced else rows.copy(deep=False)
        for name, values in zip(results.column_names, results.columns, strict=True):
            frame[name] = values.to_numpy()
        return frame
    return beside(pa.table(rows), results)


def _replaced(names: Iterable[str], results: pa.Table) -> list[str]:
    replaced = [name for name in results.column_names if name in names]
    for name in replaced:
        warn(f'The rows already have a column "{name}". The result has the new one in its place.')
    return replaced
