from functools import partial

import pytest

from tests import warehouses

ENGINES = [
    "duckdb",
    "sqlite",
    pytest.param("postgres", marks=pytest.mark.postgres),
    pytest.param("spark", marks=pytest.mark.spark),
]


@pytest.fixture(scope="session", params=ENGINES)
def engine(request):
    """A dialect, and the function that runs its SQL over some tables."""
    server = {"postgres": "postgres_url", "spark": "spark"}.get(request.param)
    run = getattr(warehouses, f"run_{request.param}")
    return request.param, partial(run, request.getfixturevalue(server)) if server else run
