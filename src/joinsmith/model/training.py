"""A task's data, read and ready to learn from."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from joinsmith.engine import Database
from joinsmith.errors import JoinsmithError
from joinsmith.features.schema import Schema
from joinsmith.features.terms import Feature
from joinsmith.learn import Settings, learn_features
from joinsmith.model.target import encode_target
from joinsmith.sources import read_task
from joinsmith.store.evidence import Target
from joinsmith.task import Task

MIN_ROWS = 10


@dataclass(frozen=True)
class Training:
    task: Task
    schema: Schema
    rows: pa.Table
    tables: dict[str, pa.Table]
    database: Database
    target: Target
    y: NDArray
    groups: NDArray | None

    def learn(self, rows: NDArray, settings: Settings) -> tuple[Feature, ...]:
        """Features learned from some of the rows."""
        if not self.schema.joins:
            return ()
        groups = None if self.groups is None else self.groups[rows]
        kind, metric = self.target.kind, self.target.metric
        return tuple(learn_features(self.database, self.rows.take(rows), self.y[rows], kind, metric, settings, groups))

    def sample(self, size: int) -> NDArray:
        """The positions of some rows, in a random order."""
        return np.random.default_rng(0).choice(len(self.y), min(size, len(self.y)), replace=False)


def read_training(task: Task, population: object = None, y: object = None, seed: int = 0) -> Training:
    data = read_task(task, population, y, seed)
    if data.population.num_rows < MIN_ROWS:
        raise JoinsmithError(
            f'{task.place("population")}: only {data.population.num_rows} rows have a "{task.target}".'
            f" Learning needs at least {MIN_ROWS}."
        )
    target, codes = encode_target(task, data.target)
    groups = None if data.groups is None else pc.index_in(data.groups, pc.unique(data.groups)).to_numpy()
    database = Database(data.schema, data.tables)
    return Training(task, data.schema, data.population, data.tables, database, target, codes, groups)
