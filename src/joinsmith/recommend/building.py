"""Build a catalogue from a described corpus, or add one task or solution to it."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from joinsmith.errors import JoinsmithError, suggest
from joinsmith.files import atomic
from joinsmith.pipelines.encode import Columns
from joinsmith.pipelines.primitives import KINDS, Kind
from joinsmith.pipelines.spec import Pipeline
from joinsmith.recommend import autokaggle, measure, training
from joinsmith.recommend.advisors import ask, check_advisor
from joinsmith.recommend.catalogue import SHIPPED, Catalogue, Entry
from joinsmith.recommend.embed import embed, embed_pipelines
from joinsmith.recommend.shape import Shape

log = logging.getLogger("joinsmith")

ADVICE_SECONDS = 1
_REQUIRED = ("name", "kind", "target", "description")


def standard_pipelines() -> list[Pipeline]:
    return [Pipeline.from_json(record) for record in autokaggle.records(SHIPPED / "pipelines.jsonl")]


def description(record: Mapping[str, Any]) -> str:
    """The keywords come before the text, which the encoder may cut short."""
    parts = record.get("title"), record.get("subtitle"), ", ".join(record.get("keywords", ())), record["description"]
    return ". ".join(part for part in parts if part)


def read_table(index: Path, record: Mapping[str, Any]) -> tuple[Columns, Any]:
    frame = pd.read_parquet(index.with_name(f"{record['name']}.parquet"))
    if record["target"] not in frame:
        raise JoinsmithError(f'{record["name"]} has no column "{record["target"]}". {suggest(record["target"], frame)}')
    for column in record.get("date_columns", ()):
        frame[column] = pd.to_datetime(frame[column], errors="coerce", utc=True).dt.tz_localize(None)
    frame = frame.dropna(subset=record["target"])
    return frame, frame.pop(record["target"])


def embedded(
    entry: Entry, text: str, advice: Sequence[Pipeline], pipelines: Mapping[str, Pipeline], embeddings: Sequence[str]
) -> Entry:
    kind, vectors = entry.kinds[0], {}
    for model in embeddings:
        best = embed_pipelines([pipelines[entry.best]], kind, model)
        vectors[model] = np.array(
            [embed(text, model), embed_pipelines(advice, kind, model) if advice else 0 * best, best]
        )
    return replace(entry, advice={choice.name: choice.describe(kind) for choice in advice}, vectors=vectors)


def dataset_entry(
    name: str, family: str, kind: Kind, shape: Shape, cells: Sequence[Mapping[str, Any]], pipelines: Sequence[Pipeline]
) -> Entry:
    by_key = {cell["pipeline"]: cell for cell in cells}
    tried = {pipeline.name: by_key[pipeline.key] for pipeline in pipelines if pipeline.key in by_key}
    scores = {pipeline: cell["score"] for pipeline, cell in tried.items() if not cell["problem"]}
    problems = {pipeline: cell["problem"] for pipeline, cell in tried.items() if cell["problem"]}
    if not scores:
        raise JoinsmithError(f"No pipeline ran on {name}: {next(iter(problems.values()))}")
    return Entry(name, family, (kind,), shape, scores, problems)


def build(
    index: Path, folder: Path, solutions: Path | None, embeddings: Sequence[str], advisor: str | None, human_every: int
) -> Catalogue:
    """Each dataset's results are kept in `folder/cells` as they come, and a later run does only what is missing."""
    records = autokaggle.records(index)
    for line, record in enumerate(records, 1):
        if not all(key in record for key in _REQUIRED) or record["kind"] not in KINDS:
            raise JoinsmithError(
                f"{index}, line {line}: give {', '.join(_REQUIRED)}; the kinds are {', '.join(KINDS)}."
            )
    if advisor:
        check_advisor(advisor)
    standard = standard_pipelines()
    humans: dict[str, Pipeline] = {}
    described = list(_solutions(solutions, humans, records)) if solutions else []
    pipelines = {pipeline.name: pipeline for pipeline in (*standard, *humans.values())}
    # The human solutions are many and all for classification, so they run on a share of those datasets.
    classified = [record["name"] for record in records if record["kind"] != "regression"]
    for_humans = {*classified[::human_every], *(record["name"] for record in records if record.get("paper_table2"))}

    entries = []
    for done, record in enumerate(records, 1):
        log.info("Dataset %s of %s: %s", done, len(records), record["name"])
        wanted = [*pipelines.values()] if record["name"] in for_humans else standard
        entry, advice = _measured(index, record, wanted, folder / "cells", advisor)
        entries.append(embedded(entry, description(record), advice, pipelines, embeddings))
    entries += [embedded(entry, text, advice, pipelines, embeddings) for entry, text, advice in described]
    catalogue = Catalogue(pipelines, tuple(entries))
    if len({entry.family for entry in catalogue.datasets}) >= 10:  # fewer cannot be split for early stopping
        for embedding in embeddings:
            log.info("Training the networks for %s", embedding)
            catalogue = training.train(catalogue, embedding)
    catalogue.save(folder)
    return catalogue


def _measured(
    index: Path, record: Mapping[str, Any], pipelines: Sequence[Pipeline], work: Path, advisor: str | None
) -> tuple[Entry, list[Pipeline]]:
    name, kind = record["name"], record["kind"]
    columns, y = read_table(index, record)
    work.mkdir(parents=True, exist_ok=True)
    results, choice = work / f"{name}.jsonl", work / f"{name}.{advisor}.json"
    cells = autokaggle.records(results) if results.exists() else []
    known = {cell["pipeline"] for cell in cells}
    if missing := [pipeline for pipeline in pipelines if pipeline.serves(kind) and pipeline.key not in known]:
        cells += measure.measure(measure.validator(columns, y, kind), missing)
        with atomic(results) as temporary:
            temporary.write_text("".join(json.dumps(cell) + "\n" for cell in cells))
    if (
        advisor
        and not choice.exists()
        and (advice := ask(advisor, *measure.sample(columns, y, kind), kind, ADVICE_SECONDS))
    ):
        with atomic(choice) as temporary:
            temporary.write_text(json.dumps(advice.to_json()))
    choices = [Pipeline.from_json(json.loads(choice.read_bytes()))] if choice.exists() else []
    return dataset_entry(name, record.get("family", name), kind, Shape.of(columns, y, kind), cells, pipelines), choices


def _solutions(
    folder: Path, humans: dict[str, Pipeline], datasets: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[Entry, str, list[Pipeline]]]:
    """Each solution with its text and advice. `humans` gathers their distinct pipelines, by key."""
    families = {_slug(d["autokaggle_name"]): d["family"] for d in datasets if "autokaggle_name" in d}

    def entry(name: str, line: str, kinds: tuple[Kind, ...], pipeline: Pipeline, **more: Any) -> Entry:
        label = f"human-{len(humans) + 1}-{pipeline.estimator.primitive.lower()}"
        solution = humans.setdefault(pipeline.key, replace(pipeline, name=label)).name
        # A solution to a catalogue dataset's own competition belongs to that dataset's family.
        family = next((family for slug, family in families.items() if slug in _slug(name)), _slug(name))
        return Entry(f"{name.strip()} ({line})", family, kinds, solution=solution, **more)

    for line, record in enumerate(autokaggle.records(folder / "solutions.jsonl"), 1):
        try:
            pipeline = autokaggle.translate(record, "human")
        except JoinsmithError as error:
            log.info("Solution %s does not translate. %s", line, error)
            continue
        more = {"year": record["year"] and int(record["year"]), "libraries": tuple(autokaggle.libraries(record))}
        text = description({"title": record["name"], "description": record["description"]})
        yield entry(record["name"], f"solution {line}", (record["subtask"],), pipeline, **more), text, []
    for line, record in enumerate(autokaggle.records(folder / "datasets44.jsonl"), 1):
        systems = ("human", "oboe", "autosklearn", "tpot")
        human, *advice = (autokaggle.choice(record[f"{system}_pipeline"], system) for system in systems)
        if human:
            text = description({"title": record["name"], "description": record["description"]})
            yield (
                entry(record["name"], f"record {line}", ("binary", "multiclass"), human),
                text,
                [a for a in advice if a],
            )


def _slug(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower().removeprefix("uciml"))[:24]
