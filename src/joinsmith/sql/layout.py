"""A SELECT that grows as its columns are asked for, and its text.

sqlglot writes every name, literal and expression. The lines are laid out here, since its own formatter puts a comment
after its expression, and gives each of a thousand levels a line.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlglot import exp

from joinsmith.features.terms import Level
from joinsmith.features.wording import unused_name
from joinsmith.sql.dialects import Dialect

_WIDTH = 100
# Any single word may be a keyword somewhere. Of those with an underscore, only these are.
_PLAIN = re.compile(r"(?!(current|session|system|pivot|try|grouping|match)_)[a-z][a-z0-9]*(_[a-z0-9]+)+|population")


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=not _PLAIN.fullmatch(name))


def column(name: str, table: str | None = None) -> exp.Column:
    return exp.Column(this=identifier(name), table=identifier(table) if table else None)


def literal(value: Level) -> exp.Expr:
    if isinstance(value, str):
        return exp.Literal.string(value)
    if isinstance(value, int):
        return exp.Literal(this=str(value), is_string=False)
    text = repr(float(value)).removesuffix(".0")
    # Without an exponent this is a decimal, and a long one may not become the nearest double.
    return exp.Literal(this=f"{text}e0" if len(text) > 15 and "e" not in text else text, is_string=False)


@dataclass(frozen=True)
class Lookup:
    """A table of constants."""

    name: str
    rows: tuple[tuple[Level, Level], ...]

    def head(self) -> str:
        return "(look_up, to_get) AS"

    def lines(self, dialect: Dialect) -> list[str]:
        rows = [dialect.write(exp.Tuple(expressions=[literal(value) for value in row])) for row in self.rows]
        lines = [", ".join(rows[start : start + 4]) for start in range(0, len(rows), 4)]
        return ["VALUES", *(f"  {line}," for line in lines[:-1]), f"  {lines[-1]}"]


@dataclass(frozen=True)
class Source:
    """One item of a FROM clause."""

    keyword: str
    relation: exp.Expr
    alias: str
    on: tuple[exp.Expr, ...] = ()


@dataclass
class Select:
    name: str
    sources: list[Source]
    comment: str = ""
    extra: list[Source] = field(default_factory=list)
    """Sources of its own, where the first list is shared."""
    distinct: bool = False
    materialized: bool = False
    group_by: list[str] = field(default_factory=list)
    columns: list[tuple[str, exp.Expr, str]] = field(default_factory=list)
    """The name, expression and comment of each."""
    _names: dict[exp.Expr, str] = field(default_factory=dict)

    def add(self, hint: str, expression: exp.Expr, comment: str = "") -> str:
        """The name of the column that holds an expression, which is added if it is new."""
        if expression not in self._names:
            self._names[expression] = unused_name(hint, set(self._names.values()))
            self.columns.append((self._names[expression], expression, comment))
        return self._names[expression]

    def source(self, keyword: str = "FROM", on: Iterable[exp.Expr] = ()) -> Source:
        return Source(keyword, identifier(self.name), self.name, tuple(on))

    def head(self) -> str:
        return "AS MATERIALIZED" if self.materialized else "AS"

    def lines(self, dialect: Dialect) -> list[str]:
        lines = [*_comment(self.comment, ""), "SELECT DISTINCT" if self.distinct else "SELECT"]
        for position, (name, expression, comment) in enumerate(self.columns, 1):
            text = _wrapped(expression, dialect)
            if not (isinstance(expression, exp.Column) and expression.name == name):
                text[-1] += f" AS {dialect.write(identifier(name))}"
            text[-1] += "," if position < len(self.columns) else ""
            lines += [*_comment(comment, "  "), *(f"  {line}" for line in text)]
        for source in self._sources_read():
            relation, alias = dialect.write(source.relation), dialect.write(identifier(source.alias))
            lines.append(f"{source.keyword} {relation}{'' if relation == alias else f' AS {alias}'}")
            on = source.on or (() if source.keyword in ("FROM", "CROSS JOIN") else (exp.true(),))
            lines += [f"  {'AND' if n else 'ON'} {dialect.write(condition)}" for n, condition in enumerate(on)]
        if self.group_by:
            lines.append(f"GROUP BY {', '.join(dialect.write(column(name)) for name in self.group_by)}")
        return lines

    def _sources_read(self) -> list[Source]:
        """Without the left joins that nothing reads, so that two selects can share their list of sources."""
        read = _tables(expression for _, expression, _ in self.columns)
        kept = []
        for source in reversed([*self.sources, *self.extra]):
            if source.keyword != "LEFT JOIN" or source.alias in read:
                kept.append(source)
                read |= _tables(source.on)
        return kept[::-1]


def statement(parts: list[Lookup | Select], final: Select, dialect: Dialect) -> str:
    lines = []
    for position, part in enumerate(parts):
        lines.append(f"{'),' if position else 'WITH'} {dialect.write(identifier(part.name))} {part.head()} (")
        lines += [f"  {line}" for line in part.lines(dialect)]
    return "\n".join([*lines, *([")"] if parts else []), *final.lines(dialect)]) + "\n"


def _tables(expressions: Iterable[exp.Expr]) -> set[str]:
    return {node.table for expression in expressions for node in expression.find_all(exp.Column)}


def _comment(text: str, indent: str) -> list[str]:
    """Only a line break ends this comment. In Spark a last backslash would continue it, and ${name} is replaced."""
    line = "".join(character if character.isprintable() else " " for character in text).replace("${", "$ {")
    return [f"{indent}-- {line}."] if text else []


def _wrapped(expression: exp.Expr, dialect: Dialect) -> list[str]:
    """One line, or a line for each branch of a long CASE."""
    text = dialect.write(expression)
    if len(text) <= _WIDTH or not isinstance(expression, exp.Case) or len(expression.args["ifs"]) < 3:
        return [text]
    branches = [f"WHEN {dialect.write(b.this)} THEN {dialect.write(b.args['true'])}" for b in expression.args["ifs"]]
    if default := expression.args.get("default"):
        branches.append(f"ELSE {dialect.write(default)}")
    return ["CASE", *(f"  {branch}" for branch in branches), "END"]
