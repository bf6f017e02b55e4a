import pytest

from joinsmith.task import Task


@pytest.fixture
def joined():
    """Builds a task whose population joins one table, `events`, on `id`. Keywords are the settings of that table."""

    def build(population, events, on="id", join=None, top=None, now=None, **settings):
        return Task(
            target="y",
            population={"source": population, **(now or {})},
            tables={"events": {"source": events, **settings}},
            joins=[{"left": "population", "right": "events", "on": on, **(join or {})}],
            **(top or {}),
        )

    return build
