"""Applying a model to rows from any source, a batch at a time."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import pyarrow as pa

from joinsmith.errors import JoinsmithError, MissingColumnError, warn
from joinsmith.model.counts import thread_count
from joinsmith.model.scoring import Scorer
from joinsmith.sources import in_batches, rows_at
from joinsmith.store.record import Record
from joinsmith.task import Task


def rows_to_predict(record: Record, task: Task, rows: Any, at: str | float | date | None, precomputed: bool) -> Any:
    if (rows is None) == (at is None) or (precomputed and rows is None):
        raise JoinsmithError("Give either the rows to predict or, for a [labels] task, a time to predict at (--at).")
    return rows if at is None else rows_at(record.schema, task, at)


def prediction_batches(
    scorer: Scorer, task: Task, rows: Any, precomputed: bool, threads: int | None
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Pieces of the rows as given, each with its predictions."""
    scorer, count = scorer.precomputed if precomputed else scorer, thread_count(threads)
    try:
        yield from in_batches(scorer.record.schema, task, rows, lambda tables: scorer.predictions(tables, count))
    except MissingColumnError as error:
        if not precomputed or error.column not in (feature.name for feature in scorer.record.features):
            raise
        raise JoinsmithError(
            f'The precomputed rows lack the feature "{error.column}". Make them with this model\'s whole SQL,'
            " without --top, or leave out --precomputed."
        ) from None


def feature_batches(scorer: Scorer, task: Task, rows: Any, threads: int | None) -> Iterator[pa.Table]:
    count = thread_count(threads)
    if not scorer.record.features:
        warn("The model has no learned features, so the result has no columns.")
    for _, result in in_batches(scorer.record.schema, task, rows, lambda tables: scorer.features(tables, count)):
        yield result
