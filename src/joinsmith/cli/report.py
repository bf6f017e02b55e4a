import logging
from pathlib import Path

from joinsmith.cli.options import Output, check_destination
from joinsmith.files import write_text


def report(model: Path, /, *, output: Output) -> None:
    """Explain a model in one HTML page.

    Parameters
    ----------
    model
        The model file.
    output
        The page to write. It needs no other file and no network.
    """
    from joinsmith.report.html import page
    from joinsmith.store.record import read_record

    check_destination(output, model)
    write_text(output, page(read_record(model)))
    logging.getLogger("joinsmith").info("Wrote %s", output)
