"""`init`: a commented task file from bare tables."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from joinsmith.diagnose import draft_names as names
from joinsmith.diagnose import draft_series as series
from joinsmith.diagnose.draft_joins import Join, Planner
from joinsmith.diagnose.draft_links import Links, find_links, overlap
from joinsmith.diagnose.draft_tables import Column, Table, look_at
from joinsmith.diagnose.draft_text import Section, key
from joinsmith.errors import JoinsmithError, suggest, warn
from joinsmith.features.schema import POPULATION
from joinsmith.sources.sheets import fold
from joinsmith.task import Database, format_duration
from joinsmith.task.locations import source_data

_HEADER = "Drafted by `joinsmith init`. Read each guess, above all those about time, then run `joinsmith check`."
_NOT_DATA = "test$|holdout|train$|submission|predictions?$"


@dataclass(frozen=True)
class Events:
    """A target to derive: whether an entity has a row in `table` within the window."""

    table: str
    window: str
    entities: str | None = None


def draft_task(
    places: list[str], target: str | Events, folder: Path, description: str = "", encoding: str = "utf-8"
) -> str:
    """The task file's text, with paths that start at `folder`."""
    tables = look_at(places, encoding)
    if not tables:
        raise JoinsmithError("None of the sources has a table with rows.")
    draft = _for_target(tables, target, folder) if isinstance(target, str) else _for_events(tables, target, folder)
    return "\n".join(map(str, draft.sections(description)))


@dataclass
class _Draft:
    population: Table
    tables: list[Table]
    links: Links
    folder: Path
    target: Column | None = None
    labels: Section | None = None
    times: dict[Table, Column | None] = field(default_factory=dict)
    joins: list[Join] = field(default_factory=list)
    left_out: dict[Table, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for table in (self.population, *self.tables):
            looked_up = table.key is not None and table.key is self.links.owner(table.key)
            self.times[table] = series.row_time(table, looked_up or table is self.population)

    def plan(self) -> None:
        self.joins = Planner(self.population, self.tables, self.links, self.times.get, self.target).plan()

    @property
    def active(self) -> list[Join]:
        return [join for join in self.joins if not join.doubt]

    def sections(self, description: str) -> list[Section]:
        joined, offered = {join.right for join in self.active}, {join.right for join in self.joins}
        self.left_out |= {table: "no key links it to the others" for table in self.tables if table not in offered}
        for table, reason in self.left_out.items():
            warn(f"Left out {table.name}: {reason}.")
        return [
            self._top(description),
            self.labels or self._table(self.population, "[population]"),
            *(
                self._table(table, f"[tables.{key(table.name)}]", table in joined)
                for table in self.tables
                if table in offered
            ),
            *(self._join(join) for join in sorted(self.joins, key=lambda join: bool(join.doubt))),
            *(Section(note=f"Left out {table.name}: {reason}.") for table, reason in self.left_out.items()),
        ]

    def _top(self, description: str) -> Section:
        section = Section(note=_HEADER)
        subjects = dict.fromkeys(table.name for table in (self.population, *(join.right for join in self.active)))
        what = " ".join(names.words(self.target.name)) if self.target else "who is active next"
        guess = (
            f"Predict {what} from {', '.join(' '.join(names.words(name)) for name in subjects if name != POPULATION)}."
        )
        section.set(
            "description", description or guess, "" if description else "a better sentence picks a better model"
        )
        if self.target:
            section.set("target", self.target.name)
            classes = self.target.distinct.to_pylist() if len(self.target.distinct) == 2 else []
            if self.target.values.type == pa.string() and classes:
                rare = Counter(self.target.values.drop_null()[:100_000].to_pylist()).most_common()[-1][0]
                yes = next((label for label in classes if label.casefold() in ("yes", "y", "true", "1")), rare)
                section.set("positive", yes, "guess: the class that `probability` is about")
            if self.times[self.population] and any(self._holds_targets(join) for join in self.joins):
                section.set("label_delay", "30d", "set this if a target is known only some time after its row", False)
        return section

    def _table(self, table: Table, header: str, active: bool = True) -> Section:
        section, time, source = Section(header, active=active), self.times[table], table.listed.source
        secret = isinstance(source, Database) and source.url != source.public_url
        if secret:
            warn("The password is left out of the task file. Set PGPASSWORD, or name a ${VARIABLE} in the URL.")
        section.set("source", source_data(source, self.folder), "the password comes from PGPASSWORD" * secret)
        own_key = self._key(table)
        if own_key and table is not self.population:
            note = "declared" if table.listed.key else "guess: its values are unique"
            section.set("key", own_key[0] if len(own_key) == 1 else own_key, note)
        end = series.until(table, time) if time and table is not self.population else None
        self._times(section, table, time, end)
        self._spelling(section, table, [time, end])
        self._columns(section, table, {time, end}, own_key)
        return section

    def _key(self, table: Table) -> list[str]:
        if table.listed.key or not table.key:
            return list(table.listed.key)
        # With repeats it is no key, and `check` tells of them.
        return [table.key.name] if len(table.key.distinct) == table.rows else []

    def _times(self, section: Section, table: Table, time: Column | None, end: Column | None) -> None:
        meaning = "when the prediction is made" if table is self.population else "when a row became known"
        if time:
            section.set("time", time.name, f"guess: {meaning}")
        for other in table.times:
            if other not in (time, end, self.target):
                section.set("time", other.name, "alternative" if time else f"set this if it is {meaning}", False)
        if end:
            section.set("until", end.name, "guess: when a row stopped being valid")
        planned = [
            other.name for other in table.times if other not in (time, end) and names.says(other.name, names.PLANNED)
        ]
        if planned and table is not self.population:
            section.set("planned", planned, "set this if these dates are known in advance", False)

    def _spelling(self, section: Section, table: Table, times: list[Column | None]) -> None:
        for option, value in table.settings.items():
            if option != "time_unit" or any(time and time.type.stored == "integer" for time in times):
                section.set(option, value, "guess" if option in ("time_unit", "date_format") else "")
        if table.date_formats and "date_format" not in table.settings:
            sure = (other for other in (self.population, *self.tables) if not other.date_formats)
            seen = [time.type.date_format or "" for other in sure for time in other.times]
            shown = [format for format in table.date_formats if any(other[:2] == format[:2] for other in seen)]
            if len(shown) == 1:
                section.set("date_format", shown[0], "guess: the order of day and month in the other tables")
            else:
                warn(
                    f"{table.name}: its dates could have the day or the month first. Choose a date_format in the task."
                )
                for format in table.date_formats:
                    section.set("date_format", format, "choose one", False)
        stored = {time.type.stored for time in self.times.values() if time}
        if "zoned" in stored and any(time and time.type.stored in ("date", "timestamp") for time in times):
            section.set("timezone", "UTC", "guess: other tables' times have a zone, and these have none")

    def _columns(self, section: Section, table: Table, times: set[Column | None], own_key: list[str]) -> None:
        is_population = table is self.population
        joined = {column.name for join in self.active for column in _columns_of(join, table)}
        ignored, types = {name: f"unreadable: {reason}" for name, reason in table.unreadable.items()}, {}
        for name, column in table.columns.items():
            if column in times or column is self.target or (name in own_key and not is_population):
                continue
            words = column.is_id or (column.is_code and column.values.type == pa.string())
            if name in own_key or (words and len(column.distinct) > max(20, column.filled / 2)) or (is_population and name in joined and len(column.distinct) > 200):
                ignored[name] = "identifiers or free text"
            elif column.is_time and is_population and names.says(name, f"{names.OUTCOME}|{names.REVISED}"):
                ignored[name] = "dates that may tell of the outcome"
            elif column.is_time and column.type.stored == "integer":
                types |= {name: "time"} if any(time and time.type.stored == "integer" for time in times) else {}
            elif column.is_code and not column.values.type == pa.string() and name not in joined:
                types |= (
                    {name: "category"}
                    if column.is_id or column in self.links.groups or names.says(name, "zip|postal|plz")
                    else {}
                )
        if ignored:
            section.set("ignore", list(ignored), f"guess: {'; '.join(dict.fromkeys(ignored.values()))}")
        for name, reason in table.unreadable.items():
            warn(f'{table.name}, column "{name}" is ignored: {reason}')
        if types:
            section.set("types", types, "guess: these numbers are no quantities")

    def _join(self, join: Join) -> Section:
        section = Section("[[joins]]", f"Not joined, since {join.doubt}:" if join.doubt else "", not join.doubt)
        section.set("left", POPULATION if join.left is self.population else join.left.name)
        section.set("right", join.right.name)
        section.set("on", {own.name: other.name for own, other in join.on}, self._evidence(join))
        time = self.times[join.right]
        if time and self.times[self.population]:
            if self._holds_targets(join):
                keys = [column for _, column in join.on]
                regular = series.series_key(join.right, time, keys) == keys or (
                    len(keys) == 1 and len(keys[0].distinct) == 1
                )
                section.set(
                    "horizon", format_duration(series.step(time, regular)), "guess: how old a row is before it is known"
                )
            if memory := series.memory(join, time):
                section.set("memory", format_duration(memory), "guess: how far back to look")
        return section

    def _holds_targets(self, join: Join) -> bool:
        return self.target is not None and self.target.name in join.right.columns

    def _evidence(self, join: Join) -> str:
        if not join.on:
            return "guess: every row matches, so time alone chooses"
        turned = [(other, own) for own, other in join.on]
        if any(on in self.links.composite or on[0] in self.links.declared for on in (join.on, turned)):
            return "declared"
        if join.on[0][0] is join.on[0][1]:
            return "guess: its own earlier rows"
        return f"guess: {min(overlap(own, other) for own, other in join.on):.0%} of the left values occur on the right"


def _columns_of(join: Join, table: Table) -> list[Column]:
    return [pair[side] for pair in join.on for side in (0, 1) if (join.left, join.right)[side] is table]


def _for_target(tables: list[Table], name: str, folder: Path) -> _Draft:
    target = _find_column(tables, name, "--target")
    population = target.table
    if target.is_time:
        raise JoinsmithError(f"--target: {target} holds times. Name a column of numbers or classes.")
    left_out = {
        table: "its name says that it holds rows to predict, or results"
        for table in tables
        if table is not population and _is_split(table, population)
    }
    others = [table for table in tables if table is not population and table not in left_out]
    draft = _Draft(population, others, find_links([population, *others], target), folder, target, left_out=left_out)
    draft.plan()
    if not (now := draft.times[population]):
        return draft
    events = [
        (join, time)
        for join in draft.active
        if join.left is population and not join.to_one and (time := draft.times[join.right])
    ]
    if events and not any(not join.on or series.sees_earlier_rows(join, now, time) for join, time in events):
        warn(
            f"{now} is earlier than its rows' events, so it is not taken for the prediction time, and every event is"
            " visible. If some came after the target was decided, add a column with the time of each prediction."
        )
        draft.times[population] = None
        draft.plan()
    elif not any(draft._holds_targets(join) for join in draft.active):
        past = replace(population, name=f"past_{population.name}")
        joins = series.own_past(population, past, now, target)
        doubt = "a past target may not be known yet at the next row's time. Set label_delay first" if events else None
        draft.joins += [replace(join, doubt=doubt) for join in joins if join.on or not draft.active]
        if any(join.right is past for join in draft.joins):
            draft.tables.append(past)
            draft.times[past] = now
    return draft


def _is_split(table: Table, population: Table) -> bool:
    """Whether a table is another part of the population's rows, or the labels of another task."""
    common = len(table.columns.keys() & population.columns.keys()) >= len(table.columns) - 2
    return common and names.says(table.name, _NOT_DATA)


def _for_events(tables: list[Table], asked: Events, folder: Path) -> _Draft:
    events = _find_table(tables, asked.table, "--events")
    if not events.times:
        raise JoinsmithError(f"--events: {events.name} has no column of times. Name a table of dated events.")
    links = find_links(tables, None)
    if asked.entities:
        column = _find_column([events], asked.entities, "--entity")
    else:
        codes = [column for column in events.columns.values() if column.is_code and not column.is_unique]
        ids = [
            column for column in codes if column.is_id or links.owner(column) or names.words(column.name)[-1:] in _BARE
        ]
        if not ids:
            raise JoinsmithError(
                f"No column of {events.name} looks like whom an event is about. Name it: --entity COLUMN."
            )
        column = min(ids, key=lambda column: (not names.says(column.name, names.PEOPLE), -len(column.distinct)))
    owner = links.owner(column)
    owner = owner if owner and owner is owner.table.key and len(owner.distinct) == owner.table.rows else None
    population = replace(events, name=POPULATION, listed=replace(events.listed, key=()), columns={})
    own = replace(owner or column, table=population, values=column.values)
    population.columns[own.name] = own
    links.add(own, column)
    labels = Section("[labels]")
    entities = owner.table.name if owner else {"table": events.name, "column": column.name}
    labels.set("entities", entities, "" if asked.entities else "guess")
    labels.set("events", events.name)
    labels.set("every", asked.window)
    labels.set("window", asked.window)
    labels.set("aggregate", "any", 'guess; "none" predicts churn, and "count" and "sum(column)" how much')
    labels.set("active_within", "365d", "set this to leave out entities that have long been idle", False)
    draft = _Draft(population, tables, links, folder, labels=labels)
    draft.times[events] = draft.times[population] = events.times[0]
    draft.plan()
    return draft


_BARE = [(word,) for word in names.PEOPLE.split("|")]


def _find_table(tables: list[Table], name: str, option: str) -> Table:
    found = _called(tables, name)
    if len(found) != 1:
        raise JoinsmithError(f'{option}: there is no table "{name}". {suggest(name, (table.name for table in tables))}')
    return found[0]


def _called(tables: list[Table], name: str) -> list[Table]:
    """The tables that a user could mean: by their name here or in a database, their file's, or its start."""

    def spellings(table: Table) -> list[str]:
        source = table.listed.source
        return [table.name, table.listed.name, source.name if isinstance(source, Path) else source.table or ""]

    exact = [table for table in tables if name == table.name]
    folded = [table for table in tables if name.casefold() in map(str.casefold, spellings(table))]
    return exact or folded or [table for table in tables if table.listed.name.startswith(f"{name}.")]


def _find_column(tables: list[Table], text: str, option: str) -> Column:
    """TABLE.COLUMN, either of which may hold dots, or a column that only one table has."""
    readings = [(_called(tables, text[:at]), text[at + 1 :]) for at, letter in enumerate(text) if letter == "."]
    readings = [*(reading for reading in reversed(readings) if reading[0]), (tables, text)]
    for among, name in readings:
        found = [(table, column) for table in among for column in table.opened.names if fold(column) == fold(name)]
        found = [pair for pair in found if pair[1] == name] or found
        found = [pair for pair in found if not names.says(pair[0].name, "test$")] or found
        if len(found) > 1:
            choices = " or ".join(f"{table.name}.{column}" for table, column in found)
            raise JoinsmithError(f'{option}: several tables have "{name}". Write {choices}.')
        for table, column in found:
            if column in table.unreadable:
                raise JoinsmithError(f'{table.name}, column "{column}": {table.unreadable[column]}')
            return table.columns[column]
    among, name = readings[0]
    if len(readings) == 1 and "." in text:
        _find_table(tables, text.rpartition(".")[0], option)
    where = f"{among[0].name} has no" if len(among) == 1 else "no table has a"
    hint = suggest(name, (column for table in among for column in table.opened.names))
    raise JoinsmithError(f'{option}: {where} column "{name}". {hint}')
