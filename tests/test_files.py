import os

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


def test_a_rewritten_file_keeps_its_link_and_its_permissions(tmp_path):
    path, link = tmp_path / "private.csv", tmp_path / "latest.csv"
    path.touch(0o600)
    link.symlink_to(path)
    with atomic(link) as temporary:
        temporary.write_text("new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(JoinsmithError, match="a device or a pipe"), atomic(tmp_path / "pipe"):
        pass
