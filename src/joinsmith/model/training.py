"""A task's data, read and ready to learn from."""

import time
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from joinsmith.engine import Database
from joinsmith.errors import JoinsmithError, warn
from joinsmith.features.schema import Schema
from joinsmith.features.terms import Feature
from joinsmith.learn import Settings, learn_features
from joinsmith.model.budget import Budget
from joinsmith.model.compiling import seconds_compiling
from joinsmith.model.inputs import Inputs, input_columns, own_features
from joinsmith.model.target import encode_target
from joinsmith.sources import read_task
from joinsmith.store.evidence import Target
from joinsmith.task import Task

MIN_ROWS = 10
_LEAST_SECONDS = 0.5
_CELLS_A_SECOND = 2e6
_USUAL_FEATURES = 100
_FEWEST_KEPT = 20_000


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

    @property
    def text(self) -> str:
        """What the recommender reads: the description, or else the names of the tables and columns."""
        names = [name for table, held in self.schema.tables.items() for name in (table, *held.columns)]
        return self.task.description.strip() or " ".join([self.task.target, *names])

    def learn(self, rows: NDArray, settings: Settings, budget: Budget, share: float) -> tuple[Feature, ...]:
        """Features learned from some of the rows, within a share of the time that is left."""
        groups = None if self.groups is None else self.groups[rows]
        # A rare class may have no row among these.
        y = np.unique(self.y[rows], return_inverse=True)[1] if self.target.classes else self.y[rows]
        data = self.database, self.rows.take(rows), y, self.target.kind, self.target.metric
        while True:
            before, deadline = seconds_compiling(), budget.deadline(share, _LEAST_SECONDS)
            features = learn_features(*data, replace(settings, deadline=deadline), groups)
            budget.excuse(compiling := seconds_compiling() - before)
            # On first use, compiling may have taken the search's time. It then gets another turn.
            if deadline is None or compiling < 1 or time.monotonic() < deadline:
                return tuple(features)

    def inputs(self, features: tuple[Feature, ...], threads: int, rows: NDArray | None = None) -> Inputs:
        """What the estimators are given, for some of the rows or for all."""
        own, table = own_features(self.schema, features), self.rows if rows is None else self.rows.take(rows)
        values = self.database.evaluate([feature.term for feature in (*own, *features)], table, threads)
        return Inputs(own, features, input_columns(self.schema, table, [*own, *features], values))

    def within(self, budget: Budget) -> "Training":
        """As many of the rows as leave time to search. Merely to compute, encode and score each one takes a while."""
        width = self.rows.num_columns + (_USUAL_FEATURES if self.schema.joins else 1)
        most = max(budget.left * _CELLS_A_SECOND / width, _FEWEST_KEPT)
        if len(self.y) <= 1.2 * most:
            return self
        rows = np.sort(self.sample(int(most)))
        if self.target.classes:
            rows = np.union1d(rows, np.unique(self.y, return_index=True)[1])
        warn(f"The budget is short, so training uses a sample of {len(rows):,} of the {len(self.y):,} rows.")
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, rows=self.rows.take(rows), y=self.y[rows], groups=groups)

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
