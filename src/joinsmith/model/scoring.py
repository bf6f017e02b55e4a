"""From conformed rows to features and predictions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pyarrow as pa
from numpy.typing import NDArray

from joinsmith.diagnose.check_freshness import check_freshness, find_ends
from joinsmith.engine import Database
from joinsmith.errors import JoinsmithError
from joinsmith.features.schema import POPULATION, ColumnType, Schema
from joinsmith.features.terms import Column, Feature
from joinsmith.model.inputs import feature_table, input_columns
from joinsmith.model.target import prediction_columns
from joinsmith.store.record import Record

if TYPE_CHECKING:
    from joinsmith.pipelines.ensemble import Ensemble

Apply = Callable[[pa.Table], pa.Table]
"""From conformed rows to a result for each."""
Evaluate = Callable[[pa.Table], NDArray]
Tables = Mapping[str, pa.Table]


@dataclass(frozen=True)
class Scorer:
    record: Record

    @cached_property
    def ensemble(self) -> "Ensemble":
        from joinsmith.pipelines.ensemble import Ensemble  # features alone need neither LightGBM nor scikit-learn

        try:
            return Ensemble.from_files(self.record.estimators)
        except JoinsmithError:
            raise
        except Exception as error:  # whatever another version of those libraries makes of the files
            raise JoinsmithError(
                f"The model's estimators cannot be loaded ({error}). Install the versions of scikit-learn and LightGBM"
                " that it was fitted with, or fit it again. Its features, SQL and report work as they are."
            ) from error

    @cached_property
    def precomputed(self) -> "Scorer":
        """The same model with no joins, which reads its features from columns of the population."""
        record, population = self.record, self.record.schema.tables[POPULATION]
        columns = {name: kind for name, kind in population.columns.items() if kind.readable or name == population.time}
        columns |= {feature.name: ColumnType("number", "float") for feature in record.features}
        schema = Schema({POPULATION: replace(population, columns=columns)}, (), record.schema.target)
        features = tuple(replace(feature, term=Column((), feature.name)) for feature in record.features)
        return Scorer(replace(record, schema=schema, features=features))

    def features(self, tables: Tables, threads: int) -> Apply:
        evaluate = self._evaluator(self.record.features, tables, threads)
        return lambda rows: feature_table(self.record.features, evaluate(rows), threads)

    def predictions(self, tables: Tables, threads: int) -> Apply:
        return self._predictor(self._evaluator(self._inputs, tables, threads), threads)

    def bind(self, tables: Tables) -> tuple[Apply, Apply]:
        """`features` and `predictions` on one thread, with all that depends on the tables' size done now."""
        evaluate, own = self._evaluator(self._inputs, tables, None), len(self.record.own)
        return lambda rows: feature_table(self.record.features, evaluate(rows)[:, own:]), self._predictor(evaluate, 1)

    @cached_property
    def _inputs(self) -> tuple[Feature, ...]:
        return (*self.record.own, *self.record.features)

    def _evaluator(self, features: tuple[Feature, ...], tables: Tables, threads: int | None) -> Evaluate:
        schema, terms = self.record.schema, [feature.term for feature in features]
        database, ends = Database(schema, tables), find_ends(schema, tables)
        compute = database.bind(terms) if threads is None else partial(database.evaluate, terms, threads=threads)

        def evaluate(rows: pa.Table) -> NDArray:
            check_freshness(schema, ends, rows)
            return compute(rows)

        return evaluate

    def _predictor(self, evaluate: Evaluate, threads: int) -> Apply:
        ensemble = replace(self.ensemble, setting=replace(self.ensemble.setting, threads=threads))

        def predict(rows: pa.Table) -> pa.Table:
            columns = input_columns(self.record.schema, rows, self._inputs, evaluate(rows))
            return pa.table(prediction_columns(self.record.target, ensemble.predict(columns)))

        return predict
