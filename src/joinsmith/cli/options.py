"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from joinsmith.errors import JoinsmithError
from joinsmith.files import check_writable

Output = Annotated[Path, Parameter(name=["--output", "-o"])]


def pairs(options: list[str] | None, value: str) -> dict[str, str]:
    """The repeated option `--table NAME=VALUE`."""
    found = {}
    for option in options or ():
        name, _, text = option.partition("=")
        if not name or not text:
            raise JoinsmithError(f'--table takes NAME={value}, not "{option}".')
        found[name] = text
    return found


def check_destination(output: Path, *inputs: object) -> None:
    """Refuse, before the work, an output that cannot be written or that would replace one of the inputs."""
    check_writable(output)
    if any(isinstance(path, Path) and path.resolve() == output.resolve() for path in inputs):
        raise JoinsmithError(f"{output} is also an input. Choose another name for the output.")
