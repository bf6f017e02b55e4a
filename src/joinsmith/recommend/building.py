"""Build a catalogue from a described corpus, and from the records of human solutions."""

import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from joinsmith.errors import JoinsmithError, suggest
from joinsmith.files import atomic
from joinsmith.pipelines.encode import Columns
from joinsmith.pipelines.parse import read_pipeline
from joinsmith.pipelines.primitives import KINDS
from joinsmith.pipelines.spec import Pipeline, vote
from joinsmith.recommend import autokaggle, measure, training
from joinsmith.recommend.advisors import ask, check_advisor
from joinsmith.recommend.catalogue import Catalogue, Entry
from joinsmith.recommend.embed import embed_task
from joinsmith.recommend.shape import Shape

log = logging.getLogger("joinsmith")

ADVICE_SECONDS = 1
COMMON = 5
"""A human pipeline that this many solutions share runs on every dataset."""
RARE_EVERY = 16
"""The other human pipelines run on one classification dataset in this many."""
_REQUIRED = ("name", "kind", "target", "description")
_DATA = Path(__file__).parent / "data"


def standard_pipelines() -> list[Pipeline]:
    """Those in `pipelines.jsonl`, then the votes that `votes.json` makes of them."""
    single = {record["name"]: Pipeline.from_json(record) for record in autokaggle.records(_DATA / "pipelines.jsonl")}
    votes = [
        vote(name, [(weight, single[member]) for member, weight in weights.items()])
        for name, weights in json.loads((_DATA / "votes.json").read_bytes()).items()
    ]
    return [*single.values(), *votes]


def description(record: Mapping[str, Any]) -> str:
    """The keywords come before the text, which the encoder may cut short."""
    parts = record.get("title"), record.get("subtitle"), ", ".join(record.get("keywords", ())), record["description"]
    return ". ".join(part for part in parts if part)


def read_index(index: Path) -> list[dict[str, Any]]:
    records = autokaggle.records(index)
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict) or not all(key in record for key in _REQUIRED) or record["kind"] not in KINDS:
            needs = f"give {', '.join(_REQUIRED)}; the kinds are {', '.join(KINDS)}"
            raise JoinsmithError(f"{index}, dataset {number}: {needs}.")
        if not (table := index.parent / f"{record['name']}.parquet").is_file() or table.parent != index.parent:
            raise JoinsmithError(f"{index}, dataset {number}: there is no {record['name']}.parquet beside the index.")
    if not records:
        raise JoinsmithError(f"{index} names no dataset. Give one JSON object to a line.")
    return records


def read_table(index: Path, record: Mapping[str, Any]) -> tuple[Columns, Any]:
    frame = pd.read_parquet(index.with_name(f"{record['name']}.parquet"))
    if record["target"] not in frame:
        raise JoinsmithError(f'{record["name"]} has no column "{record["target"]}". {suggest(record["target"], frame)}')
    for column in record.get("date_columns", ()):
        frame[column] = pd.to_datetime(frame[column], errors="coerce", utc=True).dt.tz_localize(None)
    frame = frame.dropna(subset=record["target"])
    return frame, frame.pop(record["target"])


def build(
    index: Path, folder: Path, solutions: Path | None, embeddings: Sequence[str], advisor: str | None
) -> Catalogue:
    """Each dataset's results are kept in `folder/cells` as they come, and a later run does only what is missing."""
    records = read_index(index)
    if advisor:
        check_advisor(advisor)
    human = autokaggle.read_solutions(solutions, records) if solutions else autokaggle.Solutions()
    uses = Counter(entry.solution for entry, _, _ in human.described)
    pipelines = {pipeline.name: pipeline for pipeline in (*standard_pipelines(), *human.pipelines.values())}
    usual = [pipeline for name, pipeline in pipelines.items() if not 0 < uses[name] < COMMON]
    for_all = [record for record in records if record["kind"] != "regression"][RARE_EVERY - 1 :: RARE_EVERY]

    described = []
    for done, record in enumerate(records, 1):
        log.info("Dataset %s of %s: %s", done, len(records), record["name"])
        wanted = [*pipelines.values()] if record in for_all else usual
        described.append(_measured(index, record, wanted, folder / "cells", advisor))
    entries = []
    for entry, text, advice in (*described, *human.described):
        kind = entry.kinds[0]
        vectors = {name: embed_task(text, advice, pipelines[entry.best], kind, name) for name in embeddings}
        entries.append(replace(entry, advice={a.name: a.describe(kind) for a in advice}, vectors=vectors))
    catalogue = Catalogue(pipelines, tuple(entries), untranslated=tuple(human.untranslated))
    if len({entry.family for entry in catalogue.datasets}) >= 30:  # fewer leave too little to stop the training by
        for embedding in embeddings:
            log.info("Training the networks for %s", embedding)
            catalogue = training.train(catalogue, embedding)
    Catalogue.load(folder).merged(catalogue).save(folder)
    return catalogue


def _measured(
    index: Path, record: Mapping[str, Any], pipelines: Sequence[Pipeline], work: Path, advisor: str | None
) -> autokaggle.Described:
    name, kind = record["name"], record["kind"]
    columns, y = read_table(index, record)
    work.mkdir(parents=True, exist_ok=True)
    with measure.remembered(measure.validator(columns, y, kind), work / f"{name}.npz") as table:
        scores, problems = measure.measure(table, pipelines)
    choice = work / f"{name}.{advisor}.json"
    if (
        advisor
        and not choice.exists()
        and (got := ask(advisor, *measure.sample(columns, y, kind), kind, ADVICE_SECONDS))
    ):
        with atomic(choice) as temporary:
            temporary.write_text(json.dumps(got.to_json()))
    entry = Entry(name, record.get("family", name), (kind,), Shape.of(columns, y), scores, problems)
    return entry, description(record), [read_pipeline(choice)] if choice.exists() else []
