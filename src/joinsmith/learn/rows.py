"""The population rows that features are learned on, and how to split them without parting what belongs together."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from joinsmith.engine import Database
from joinsmith.engine.scope import Scope
from joinsmith.engine.threads import Array
from joinsmith.features.schema import Path

FOLDS = 4
_MOST_CLASSES = 10
_MANY_KEYS = 100
_TIME_BLOCKS = 200
_ERAS = (0.4, 0.7, 1.1, 1.8)


@dataclass(frozen=True)
class Rows:
    database: Database
    table: pa.Table
    scope: Scope
    targets: Array
    """One row for each output: the number to predict, or 0 and 1 for one of the most frequent classes."""
    loss: str
    """"logistic", "squared" or "absolute"."""
    blocks: Array
    """The user's groups, else short blocks of time, else entities, else single rows."""
    folds: Array
    weights: Array
    """How much each fold counts. Where folds are eras, the latest is the most like the rows to predict."""
    total: int
    """How many rows these were drawn from."""

    def __len__(self) -> int:
        return self.table.num_rows

    def units(self, path: Path) -> Array:
        """Rows of one entity share their history, so they count once. Where keys are few, blocks do."""
        return self.scope.memo.get(("units", path[:1]), lambda: _entities(self.scope, path, self.blocks))


def _dense(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _entities(scope: Scope, path: Path, otherwise: Array) -> Array:
    keys = scope.ranges(path[:1]).origin if path else otherwise
    keys = _dense(np.where(keys < 0, -1 - np.arange(len(keys)), keys))  # rows with no match share nothing
    return keys if keys.max() >= _MANY_KEYS else otherwise


def draw_rows(
    database: Database, table: pa.Table, target: Array, loss: str, groups: Array | None, most: int, seed: int
) -> Rows:
    random, total = np.random.default_rng(seed), table.num_rows
    if total > most:
        chosen = _drawn(target if loss == "logistic" else np.zeros(total), most, random)
        table, target, groups = table.take(chosen), target[chosen], None if groups is None else groups[chosen]
    scope, count, weights = database.scope(table), table.num_rows, np.ones(FOLDS)
    if groups is None and scope.now is not None and len(np.unique(scope.now)) >= 2 * FOLDS:
        rank = np.searchsorted(np.sort(scope.now), scope.now)
        blocks, folds = _dense(rank * _TIME_BLOCKS // count), rank * FOLDS // count
        weights = np.array(_ERAS)
    else:
        schema, single = database.schema, np.arange(count)
        entities = [_entities(scope, path, single) for path in schema.children(()) if schema.grain(path)]
        blocks = min([single, *entities], key=np.max) if groups is None else _dense(groups)
        folds = random.permutation(blocks.max() + 1)[blocks] % FOLDS
    if len(np.unique(folds)) < min(FOLDS, count):
        folds = random.permutation(count) % FOLDS
    return Rows(database, table, scope, _outputs(target, loss), loss, blocks, folds, weights, total)


def _drawn(classes: Array, most: int, random: np.random.Generator) -> Array:
    """Some rows, taken from each class in turn: what can be learned of a rare class depends on its own rows."""
    order = random.permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    turns = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return np.sort(order[np.argsort(turns, kind="stable")[:most]])


def _outputs(target: Array, loss: str) -> Array:
    if loss != "logistic":
        return ((target - target.mean()) / (target.std() or 1))[None].astype(np.float64)
    counts = np.bincount(target.astype(np.int64))
    classes = np.argsort(-counts, kind="stable")[:_MOST_CLASSES] if len(counts) > 2 else [1]
    return np.array([target == code for code in classes], np.float64)
