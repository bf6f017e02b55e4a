import pytest

from joinsmith.recommend.embed import UnavailableError, embed


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("JOINSMITH_HOME", str(tmp_path / "home"))


@pytest.fixture
def encoder(request, monkeypatch):
    """The real embedding model, which the other tests go without."""
    name = getattr(request, "param", "minilm")
    try:
        embed("", name)
    except UnavailableError as error:
        pytest.skip(str(error))
    monkeypatch.setenv("JOINSMITH_EMBEDDING", name)
    return name
