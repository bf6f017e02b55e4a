"""The catalogue: datasets and solutions, their vectors, and how each pipeline scored on each dataset.

A folder holds it as `catalogue.json` and `vectors.npz`. One ships with the package, and users may have their own.
"""

import json
import os
import zipfile
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from joinsmith.errors import JoinsmithError
from joinsmith.files import atomic
from joinsmith.pipelines.primitives import Kind
from joinsmith.pipelines.spec import Pipeline
from joinsmith.recommend.shape import Shape

VERSION = 1
SHIPPED = Path(__file__).parent / "data"


@dataclass(frozen=True)
class Entry:
    """A dataset, which has scores, or a described solution, which has a pipeline but no rows."""

    name: str
    family: str
    kinds: tuple[Kind, ...]
    shape: Shape | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    """AUC, accuracy or R², by the name of the pipeline."""
    problems: Mapping[str, str] = field(default_factory=dict)
    solution: str | None = None
    advice: Mapping[str, Any] = field(default_factory=dict)
    """The steps that each AutoML system chose, as JSON."""
    year: int | None = None
    libraries: tuple[str, ...] = ()
    checksum: int | None = None
    """Of what the entry was built from, so that a later build knows whether it still stands."""
    vectors: Mapping[str, NDArray] = field(default_factory=dict, compare=False, repr=False)
    """By embedding model, three rows: the description, the advice (or zeros), and the best pipeline."""

    @property
    def best(self) -> str:
        return self.solution or max(self.scores, key=self.scores.__getitem__)


@dataclass(frozen=True)
class Catalogue:
    pipelines: Mapping[str, Pipeline]
    entries: tuple[Entry, ...]
    trained: Mapping[str, NDArray] = field(default_factory=dict)
    """The networks' weights and the blend, named `embedding/what/part`."""
    untranslated: tuple[dict[str, Any], ...] = ()
    """The name, year, libraries and problem of each solution that gave no pipeline."""

    @cached_property
    def datasets(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.scores]

    def regrets(self, datasets: list[Entry], names: list[str]) -> NDArray:
        """What each pipeline lost to each dataset's best. A failure counts as the worst; an untried cell is NaN."""
        rows = []
        for entry in datasets:
            scores = dict.fromkeys(entry.problems, min(entry.scores.values())) | dict(entry.scores)
            rows.append(max(scores.values()) - np.array([scores.get(name, np.nan) for name in names]))
        return np.array(rows).reshape(len(datasets), len(names))

    def merged(self, other: "Catalogue") -> "Catalogue":
        """Both catalogues in one. Where names are equal, the other's wins."""
        entries = {entry.name: entry for entry in (*self.entries, *other.entries)}
        untranslated = {record["name"]: record for record in (*self.untranslated, *other.untranslated)}
        pipelines, trained = {**self.pipelines, **other.pipelines}, {**self.trained, **other.trained}
        return Catalogue(pipelines, tuple(entries.values()), trained, tuple(untranslated.values()))

    def without(self, names: Collection[str]) -> "Catalogue":
        """Without these pipelines and their results, and without the entries that are then left with nothing."""

        def others(by_name: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in by_name.items() if name not in names}

        entries = [replace(e, scores=others(e.scores), problems=others(e.problems)) for e in self.entries]
        kept = tuple(entry for entry in entries if entry.scores or (entry.solution and entry.solution not in names))
        return replace(self, pipelines=others(self.pipelines), entries=kept)

    def save(self, folder: Path) -> None:
        records = [{k: v for k, v in asdict(replace(e, vectors={})).items() if v} for e in self.entries]
        arrays = dict(self.trained)
        for embedding in sorted({name for entry in self.entries for name in entry.vectors}):
            having = [entry for entry in self.entries if embedding in entry.vectors]
            arrays[f"{embedding}.entries"] = np.array([entry.name for entry in having])
            arrays[f"{embedding}.vectors"] = np.array([entry.vectors[embedding] for entry in having], np.float16)
        folder.mkdir(parents=True, exist_ok=True)
        with atomic(folder / "catalogue.json") as text, atomic(folder / "vectors.npz") as vectors:
            pipelines = [pipeline.to_json() for pipeline in self.pipelines.values()]
            parts = {"pipelines": pipelines, "entries": records, "untranslated": list(self.untranslated)}
            body = ",\n".join(f'"{name}":{_lines(part)}' for name, part in parts.items())
            text.write_text(f'{{"version":{VERSION},\n{body}}}\n')
            np.savez_compressed(vectors, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, folder: Path) -> "Catalogue":
        """An empty catalogue, if the folder has none."""
        if not (folder / "catalogue.json").exists():
            return cls({}, ())
        try:
            data = json.loads((folder / "catalogue.json").read_bytes())
            if data["version"] != VERSION:
                raise ValueError(f"its format is version {data['version']}, and this joinsmith reads {VERSION}")
            with np.load(folder / "vectors.npz", allow_pickle=False) as archive:
                arrays = dict(archive)
            vectors: dict[str, dict[str, NDArray]] = defaultdict(dict)
            for embedding in [name.removesuffix(".entries") for name in arrays if name.endswith(".entries")]:
                rows = arrays.pop(f"{embedding}.vectors").astype(np.float32)
                for name, row in zip(arrays.pop(f"{embedding}.entries").tolist(), rows, strict=True):
                    vectors[name][embedding] = row
            pipelines = {pipeline["name"]: Pipeline.from_json(pipeline) for pipeline in data["pipelines"]}
            entries = tuple(_entry(record, vectors[record["name"]]) for record in data["entries"])
            return cls(pipelines, entries, arrays, tuple(data["untranslated"]))
        except (ValueError, LookupError, TypeError, OSError, EOFError, zipfile.BadZipFile) as error:
            raise JoinsmithError(f"Cannot read the catalogue in {folder}: {error}. Move that folder away.") from None


def _lines(records: list[dict[str, Any]]) -> str:
    return "[\n" + ",\n".join(json.dumps(record, separators=(",", ":")) for record in records) + "\n]"


def _entry(record: dict[str, Any], vectors: dict[str, NDArray]) -> Entry:
    shape = Shape(**record["shape"]) if "shape" in record else None
    tuples = {key: tuple(record.get(key, ())) for key in ("kinds", "libraries")}
    fields: dict[str, Any] = record | tuples | {"shape": shape, "vectors": vectors}
    return Entry(**fields)


def own_folder() -> Path:
    return Path(os.environ.get("JOINSMITH_HOME") or "~/.joinsmith").expanduser() / "catalogue"


def current() -> Catalogue:
    """The shipped catalogue, with the user's own."""
    return Catalogue.load(SHIPPED).merged(Catalogue.load(own_folder()))
