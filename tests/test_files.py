import pytest

from joinsmith.errors import JoinsmithError
from joinsmith.files import atomic


def interrupt_writing(path):
    with atomic(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt


def test_an_interrupted_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.csv"
    with atomic(path) as temporary:
        temporary.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        interrupt_writing(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "earlier")]


@pytest.mark.parametrize(("name", "cause"), [("nowhere/out.csv", "does not exist"), (".", "is a folder")])
def test_a_path_that_cannot_be_written_is_refused_with_the_cause(tmp_path, name, cause):
    with pytest.raises(JoinsmithError, match=cause), atomic(tmp_path / name):
        pass
