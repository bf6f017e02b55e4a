"""The named parts of one statement."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from joinsmith.features.naming import unused_name
from joinsmith.features.schema import Schema
from joinsmith.features.terms import Weights
from joinsmith.sql.dialects import Dialect
from joinsmith.sql.layout import Offsets, Scores, Select, Source, column, identifier

STORED = "source_row"
"""The alias of a table in the part that converts its columns."""


@dataclass
class Parts:
    schema: Schema
    sql: Dialect
    relations: Mapping[str, exp.Expr]
    used: set[str]
    """Names that a part or an alias may not take."""
    _lookups: dict[str | Weights, Offsets | Scores] = field(default_factory=dict)
    _tables: dict[str, Select] = field(default_factory=dict)
    _selects: list[Select] = field(default_factory=list)

    def in_order(self) -> list[Offsets | Scores | Select]:
        """Each part reads only earlier ones."""
        return [*self._lookups.values(), *self._tables.values(), *self._selects]

    def name(self, hint: str) -> str:
        name = unused_name(hint, self.used)
        self.used.add(name)
        return name

    def select(self, hint: str, sources: list[Source], comment: str, after: Select | None = None) -> Select:
        """A new part, which comes last unless it is to follow another directly."""
        select = Select(self.name(hint), sources, comment)
        self._selects.insert(self._selects.index(after) + 1 if after else len(self._selects), select)
        return select

    def table(self, name: str) -> Select:
        """The part that converts a table's columns."""
        if name not in self._tables:
            self._tables[name] = Select(
                self.name(f"{name} typed"),
                [Source("FROM", self.relations[name], STORED)],
                f"The columns of {name} in use. Any time is in microseconds from 1970",
                materialized=self.sql.materialize,
            )
        return self._tables[name]

    def offsets(self, zone: str, changes: Iterable[tuple[int, int]]) -> exp.Expr:
        """The table of a zone's clock changes."""
        if zone not in self._lookups:
            self._lookups[zone] = Offsets(self.name(f"{zone} offsets"), tuple(changes))
        return exp.Table(this=identifier(self._lookups[zone].name))

    def weight(self, weights: Weights, level: exp.Expr) -> exp.Expr:
        """The weight of a level in the part that converts its table, from a joined table of constants."""
        if weights not in self._lookups:
            name = self.name(f"{weights.column.name} scores")
            self._lookups[weights] = Scores(name, weights.groups)
            on = exp.EQ(this=column("scored_level", name), expression=level)
            typed = self.table(self.schema.name(weights.column.path))
            typed.sources.append(Source("LEFT JOIN", identifier(name), name, (on,)))
        return column("level_score", self._lookups[weights].name)
