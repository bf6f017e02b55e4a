"""Each dialect, executed on its real engine, gives the engine's features."""

import pytest
from hypothesis import given

from joinsmith.engine import Database
from tests.cases import cases, disagreements, examples
from tests.warehouses import run_duckdb, run_sqlite, sql_features

EXAMPLES = {"duckdb": 12, "sqlite": 12, "postgres": 60, "spark": 10}


def check_agreement(dialect, run, count):
    @examples(count)
    @given(cases(size=2))
    def check(case):
        expected = Database(case.schema, case.tables).evaluate(case.terms, case.rows)
        assert disagreements(case, sql_features(case, dialect, run), expected) == []

    check()


def test_sql_gives_the_engines_features_on_random_schemas(engine):
    check_agreement(*engine, EXAMPLES[engine[0]])


@pytest.mark.slow
@pytest.mark.parametrize(("dialect", "run"), [("duckdb", run_duckdb), ("sqlite", run_sqlite)])
def test_sql_gives_the_engines_features_on_many_more_schemas(dialect, run):
    check_agreement(dialect, run, 150)
