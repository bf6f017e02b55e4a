import json
import pickle
import zipfile

import numpy as np
import pytest

from joinsmith.errors import JoinsmithError
from joinsmith.store import archive
from joinsmith.store.archive import VERSION, read_archive, write_archive

MEMBERS = {"trees.txt": np.random.default_rng(0).bytes(300)}


@pytest.fixture
def path(tmp_path):
    write_archive(tmp_path / "m.joinsmith", {"target": "größe"}, MEMBERS)
    return tmp_path / "m.joinsmith"


def test_a_file_cut_anywhere_is_refused(path):
    whole = path.read_bytes()
    for length in range(2, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(JoinsmithError, match="truncated or damaged"):
            read_archive(path)


def test_a_flipped_byte_is_refused_or_harmless(path):
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            assert read_archive(path) == ({"target": "größe"}, MEMBERS)
        except JoinsmithError:
            continue


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps({"a": 1})])
def test_a_file_of_another_kind_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(JoinsmithError, match="not a joinsmith model"):
        read_archive(path)


@pytest.mark.parametrize(
    ("name", "manifest", "cause"),
    [
        ("sheet.xml", {}, "not a joinsmith model"),
        ("manifest.json", {"name": "an extension"}, "not a joinsmith model"),
        ("manifest.json", {"format": "joinsmith-model", "version": VERSION + 1}, "newer joinsmith"),
    ],
)
def test_a_foreign_or_newer_zip_is_refused(path, name, manifest, cause):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(name, json.dumps(manifest))
    with pytest.raises(JoinsmithError, match=cause):
        read_archive(path)


def test_a_model_past_the_size_limit_is_neither_written_nor_read(path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 200)
    with pytest.raises(JoinsmithError, match="past the limit"):
        read_archive(path)
    with pytest.raises(JoinsmithError, match="past the limit"):
        write_archive(path, {}, MEMBERS)
