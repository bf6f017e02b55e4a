"""Writing a file so that a failed or interrupted run leaves an earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from joinsmith.errors import JoinsmithError


def check_writable(path: Path) -> None:
    """Refuse a path that cannot be written. Call it before long work whose result would be lost."""
    if path.is_dir():
        raise JoinsmithError(f"{path} is a folder. Give the name of the file to write.")
    if path.exists() and not path.is_file():
        raise JoinsmithError(f"{path} is a device or a pipe, which cannot be replaced. Give the name of a file.")
    if not path.parent.is_dir():
        raise JoinsmithError(f"Cannot write {path}: the folder {path.parent} does not exist. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise JoinsmithError(f"Cannot write {path}: the folder {path.parent} is read-only. Choose another.")


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, with the same extension, that replaces it if the block ends well."""
    path = Path(path)
    check_writable(path)
    target = path.resolve()  # a link stays a link
    temporary = target.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
