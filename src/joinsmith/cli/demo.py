import shlex
import shutil
from pathlib import Path

from joinsmith.cli.options import Output
from joinsmith.errors import JoinsmithError
from joinsmith.files import atomic, write_text

DATA = Path(__file__).parents[1] / "demo"
FEATURES = 20


def demo(*, output: Output = Path("joinsmith-demo")) -> None:
    """Run the whole job on bundled flight data.

    Parameters
    ----------
    output
        The folder for the data, the task file, the model, its SQL and its report.
    """
    _copy_data(output)
    import joinsmith
    from joinsmith.report.summary import summary_text
    from joinsmith.store.record import read_record

    task, path = output / "task.toml", output / "model.joinsmith"
    model = joinsmith.fit(task, max_features=FEATURES, pipelines=1)
    model.save(path)
    write_text(output / "features.sql", model.sql())
    write_text(output / "report.html", model.report())
    rows = shlex.join([str(path), str(output / "flights.parquet"), "-o", str(output / "predictions.csv")])
    print(
        f"{model.task.description}\nData: nycflights13 (CC0), by Hadley Wickham.\n\n"
        f"{summary_text(read_record(path), with_sql=True)}\n\n"
        f"The task file to copy from: {task}\nThe report: {output / 'report.html'}\n"
        f"The whole query: {output / 'features.sql'}\nNext: joinsmith predict {rows}"
    )


def _copy_data(folder: Path) -> None:
    files = sorted(DATA.iterdir())
    for file in files:
        if (folder / file.name).exists() and (folder / file.name).read_bytes() != file.read_bytes():
            raise JoinsmithError(f"{folder / file.name} exists, and is not the demo's. Choose another folder with -o.")
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        with atomic(folder / file.name) as temporary:
            shutil.copyfile(file, temporary)
