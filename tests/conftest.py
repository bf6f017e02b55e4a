import os

import pytest

SUITES = ("slow", "browser", "postgres", "spark", "dbt")


def pytest_collection_modifyitems(config, items):
    """The slower suites run only when asked for, as `.ci/run` does."""
    if config.option.markexpr:
        return
    for item in items:
        for suite in filter(item.get_closest_marker, SUITES):
            item.add_marker(pytest.mark.skip(reason=f"a suite of its own: run `.ci/run {suite}`"))


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_network_and_the_home_folder(tmp_path_factory):
    os.environ["JOINSMITH_EMBEDDING"] = "none"
    os.environ["JOINSMITH_HOME"] = str(tmp_path_factory.mktemp("home"))
