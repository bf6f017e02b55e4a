"""A sentence and a column name for each feature."""

import json
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace

from joinsmith.features.schema import DAY, SECOND, Path, Schema
from joinsmith.features.terms import (
    AgeLimit,
    Aggregate,
    Arithmetic,
    Calendar,
    Column,
    Comparison,
    Condition,
    Epoch,
    Indicator,
    InSet,
    IsNull,
    Level,
    Since,
    Steps,
    Term,
    Threshold,
    Weights,
    Window,
)

NAME_BYTES = 63
"""PostgreSQL silently cuts longer names."""

_UNITS = ((DAY, "day", "d"), (3600 * SECOND, "hour", "h"), (60 * SECOND, "minute", "min"), (SECOND, "second", "s"))
_AGGREGATIONS = {
    "count": "number of known values of",
    "sum": "sum of",
    "avg": "average of",
    "min": "minimum of",
    "max": "maximum of",
    "median": "median of",
    "count_distinct": "number of distinct",
    "count_repeated": "number of repeats of",
    "var": "variance of",
    "stddev": "standard deviation of",
    "first": "earliest value of",
    "last": "latest value of",
}
_OPERATORS = {"+": "plus", "-": "minus", "*": "times", "/": "over"}
_RELATIONS = {
    "=": ("equals", "same"),
    "<>": ("differs from", "other"),
    "<": ("is below", "below"),
    "<=": ("is at most", "at_most"),
    ">": ("is above", "above"),
    ">=": ("is at least", "at_least"),
}
_PARTS = {"hour": "hour", "weekday": "weekday", "day": "day of the month", "month": "month"}


def sentence(schema: Schema, term: Term) -> str:
    """One line, such as `Sum of orders.amount in the last 90 days, where channel is "web" or "app"`."""
    text = _Scope(schema).term(term)
    if not isinstance(_leftmost(term), Column):  # a user's name keeps its letter case
        text = text[0].upper() + text[1:]
    return "".join(character if character.isprintable() else " " for character in text)


def names(schema: Schema, terms: Iterable[Term], taken: Iterable[str] = ()) -> list[str]:
    """A distinct lower-case ASCII name for each term, such as `orders_sum_amount_90d_2`, and none of those taken."""
    used = {name.casefold() for name in (*taken, *schema.table(()).columns, schema.target)}
    chosen = []
    for term in terms:
        chosen.append(unused_name(stem(schema, term), used))
        used.add(chosen[-1])
    return chosen


def stem(schema: Schema, term: Term, scope: Path = ()) -> str:
    """A term's name as seen from the rows of a path. It may be any other term's too."""
    return unused_name(" ".join(_words(schema, term, scope)), ())


def unused_name(words: str, used: Container[str]) -> str:
    """Any text as a name that every database takes, with a number after it where that makes it new."""
    letters = unicodedata.normalize("NFKD", words.casefold()).encode("ascii", "ignore").decode()
    base = "_".join(re.findall("[a-z0-9]+", letters)) or "feature"
    base = base if base[0].isalpha() else f"f_{base}"
    name, number = base[:NAME_BYTES].rstrip("_"), 1
    while name in used:
        number += 1
        name = f"{base[: NAME_BYTES - len(str(number)) - 1].rstrip('_')}_{number}"
    return name


def duration(microseconds: int) -> str:
    """Such as "90 days" or "1 hour"."""
    count, unit, _ = _in_units(microseconds)
    return f"{count} {unit}{'' if count == '1' else 's'}"


def route(schema: Schema, path: Path) -> str:
    """What tells a path from the others to the same table, such as "by origin" or "via orders". Else empty."""
    rivals = [other for other in schema.paths() if other != path and schema.name(other) == schema.name(path)]
    if not rivals:
        return ""

    def tables(path: Path) -> list[str]:
        return [schema.joins[index].right for index in path[:-1]]

    words = []
    if tables(path) and any(tables(rival) != tables(path) for rival in rivals):
        words.append(f"via {' and '.join(tables(path))}")
    for index in path:
        join = schema.joins[index]
        twins = [other for other in schema.joins if (other.left, other.right) == (join.left, join.right)]
        if len(twins) > 1:
            keys = [left for left, _ in join.on]
            words.append(f"by {' and '.join(keys)}" if keys else "overall")
            if sum([left for left, _ in twin.on] == keys for twin in twins) > 1:
                words.append(f"join {index + 1}")
    return " ".join(words)


@dataclass(frozen=True)
class _Scope:
    """Words for terms, as seen from the rows of a path."""

    schema: Schema
    path: Path = ()
    bare: bool = False
    """Whether the sentence has already named the path's table."""

    def term(self, term: Term) -> str:
        match term:
            case Column():
                return self.column(term)
            case Since():
                return f"days since {self.column(term.column)}"
            case Epoch():
                return f"day number of {self.column(term.column)}"
            case Calendar():
                return f"{_PARTS[term.part]} of {self.column(term.column)}"
            case Arithmetic():
                return self.arithmetic(term)
            case Weights():
                return f"weights by {self.column(term.column)} ({_weights(term)})"
            case Steps():
                return f"weights by {self.term(term.term)} ({_steps(term)})"
            case Indicator():
                return f"whether {self.condition(term.condition)}"
            case Aggregate():
                return self.aggregate(term)

    def column(self, column: Column) -> str:
        if column.path == self.path and (self.bare or not self.path):
            return column.name
        if not column.path:
            return f"this row's {column.name}"
        name = f"{self.schema.name(column.path)}.{column.name}"
        way = route(self.schema, column.path)
        return f"{name} ({way})" if way and self.schema.grain(column.path) == () else name

    def arithmetic(self, term: Arithmetic) -> str:
        left, right = term.left, term.right
        if isinstance(left, Steps | Weights) and term.operator == "*":
            return f"{self.operand(right)} times {self.term(left)}"
        operator = "divided by" if term.operator == "/" else _OPERATORS[term.operator]
        if isinstance(left, Aggregate) and isinstance(right, Aggregate):
            if not left.where and replace(left, window=right.window) == right:
                return f"{self.term(left)}, {operator} the same {_window(right.window) or 'over all time'}"
            return f"{self.term(left)}, {operator} the {self.term(right)}"
        return f"{self.operand(left)} {operator} {self.operand(right)}"

    def operand(self, term: Term) -> str:
        return f"({self.term(term)})" if isinstance(term, Arithmetic | Aggregate | Indicator) else self.term(term)

    def aggregate(self, term: Aggregate) -> str:
        inside, named = _Scope(self.schema, term.path), _Scope(self.schema, term.path, bare=True)
        table, value, how = self.schema.name(term.path), term.value, term.aggregation
        way = route(self.schema, term.path)
        scope = "".join(f" {words}" for words in (way and f"({way})", _window(term.window)) if words)
        if value is None:
            text = f"number of {table} rows{scope}"
        elif isinstance(value, Indicator) and how in ("avg", "sum"):
            share = "share" if how == "avg" else "number"
            text = f"{share} of {table} rows{scope} in which {named.condition(value.condition)}"
        elif end := _end(self.schema, term):
            text = f"days since the {end} {table} row{scope}"
        elif isinstance(value, Aggregate):
            text = f"{_AGGREGATIONS[how]} ({inside.term(value)}) per {table} row{scope}"
        elif isinstance(value, Column) and value.path == term.path:
            text = f"{_AGGREGATIONS[how]} {inside.term(value)}{scope}"
        else:
            text = f"{_AGGREGATIONS[how]} {named.term(value)} over {table}{scope}"
        clauses = [" and ".join(map(named.condition, clause)) or "anything holds" for clause in term.where]
        return f"{text}, where {', or where '.join(clauses)}" if clauses else text

    def condition(self, condition: Condition) -> str:
        match condition:
            case Threshold():
                relation = "above" if condition.above else "at most"
                return f"{self.operand(condition.term)} is {relation} {_number(condition.value)}"
            case AgeLimit():
                return f"the row is {'over' if condition.above else 'at most'} {duration(condition.limit)} old"
            case InSet():
                verb = "is not" if condition.negated else "is"
                return f"{self.column(condition.column)} {verb} {_levels(condition.levels, 5)}"
            case IsNull():
                return f"{self.operand(condition.term)} is {'known' if condition.negated else 'missing'}"
            case Comparison(Calendar() as left, "=", Calendar() as right) if left.part == right.part:
                return f"{self.column(left.column)} has the same {_PARTS[left.part]} as {self.column(right.column)}"
            case Comparison():
                relation = _RELATIONS[condition.operator][0]
                return f"{self.operand(condition.left)} {relation} {self.operand(condition.right)}"


def _leftmost(term: Term) -> Term:
    return _leftmost(term.left) if isinstance(term, Arithmetic) else term


def _end(schema: Schema, term: Aggregate) -> str | None:
    """Which row's age an aggregate gives, if it is the "last" or the "first"."""
    if schema.clock(term.path) == term.path and term.value == Since(
        Column(term.path, schema.table(term.path).time or "")
    ):
        return {"min": "last", "last": "last", "max": "first", "first": "first"}.get(term.aggregation)
    return None


def _window(window: Window) -> str:
    words = []
    if window.within is not None and window.older_than is not None:
        words.append(f"between {duration(window.older_than)} and {duration(window.within)} ago")
    elif window.within is not None:
        words.append(f"in the last {duration(window.within).removeprefix('1 ')}")
    elif window.older_than is not None:
        words.append(f"more than {duration(window.older_than)} ago")
    if window.latest is not None:
        words.append("at the most recent time" if window.latest == 1 else f"at the {window.latest} most recent times")
    return " and ".join(words)


def _in_units(microseconds: int) -> tuple[str, str, str]:
    """A count of the largest unit that measures a duration exactly, or nearly so where that count would be long."""
    for length, unit, symbol in _UNITS:
        if microseconds % length == 0 or microseconds >= 10 * length:
            return f"{microseconds / length:.2f}".rstrip("0").rstrip("."), unit, symbol
    return _number(microseconds / SECOND), "second", "s"


def _number(value: float) -> str:
    return str(int(value)) if value == int(value) and abs(value) < 1e15 else f"{value:.6g}"


def _levels(levels: Sequence[Level], most: int) -> str:
    words = [
        json.dumps(level if len(level) <= 40 else f"{level[:39]}…", ensure_ascii=False)
        if isinstance(level, str)
        else str(level).removesuffix(".0")
        for level in levels[:most]
    ]
    if len(levels) > most:
        words[-1] = f"{len(levels) - most + 1:,} others"
    return " or ".join(filter(None, (", ".join(words[:-1]), *words[-1:]))) or "nothing"


def _weights(term: Weights) -> str:
    groups = sorted(term.groups, key=lambda group: -group[1])
    words = [f"{weight:+.3g} for {_levels(levels, 3)}" for levels, weight in groups]
    return "; ".join(words) if len(words) <= 3 else f"{len(words)} groups, from {words[0]} to {words[-1]}"


def _steps(term: Steps) -> str:
    words = [f"{weight:+.3g} up to {_number(edge)}" for edge, weight in term.steps]
    return ", ".join([*(words if len(words) <= 4 else [*words[:2], "…", words[-1]]), f"else {term.above:+.3g}"])


def _words(schema: Schema, node: Term | Condition, scope: Path) -> list[str]:
    """The words of a name."""

    def of(part: Term | Condition) -> list[str]:
        return _words(schema, part, scope)

    match node:
        case Column():
            if node.path == scope or not node.path:
                return [node.name]
            return [schema.name(node.path), "" if scope else route(schema, node.path), node.name]
        case Since():
            return ["days since", *of(node.column)]
        case Epoch():
            return [*of(node.column), "days"]
        case Calendar():
            return [*of(node.column), node.part]
        case Weights():
            return [*of(node.column), "weight"]
        case Steps():
            return ["age weight"] if isinstance(node.term, Since) else [*of(node.term), "weight"]
        case Arithmetic(Aggregate() as left, _, Aggregate() as right) if replace(left, window=right.window) == right:
            return [*of(left), _OPERATORS[node.operator], *(_window_words(right.window) or ["all"])]
        case Arithmetic():
            return [*of(node.left), _OPERATORS[node.operator], *of(node.right)]
        case Indicator():
            return of(node.condition)
        case Aggregate():
            words = [schema.name(node.path), route(schema, node.path)]
            if end := _end(schema, node):
                words += ["days since", end]
            else:
                share = isinstance(node.value, Indicator) and node.aggregation == "avg"
                words += ["share" if share else node.aggregation]
                words += _words(schema, node.value, node.path) if node.value else []
            words += _window_words(node.window)
            tested = [part for clause in node.where for part in clause if not isinstance(part, AgeLimit)]
            return [*words, "if", *_words(schema, tested[0], node.path)] if tested else words
        case InSet():
            level = [str(node.levels[0]).removesuffix(".0")] if len(node.levels) == 1 else []
            return [*of(node.column), "not" if node.negated and level else "", *level]
        case Threshold():
            return [*of(node.term), "high" if node.above else "low"]
        case IsNull():
            return [*of(node.term), "known" if node.negated else "missing"]
        case Comparison(Calendar() as left, "=", Calendar()):
            return ["same", left.part]
        case Comparison():
            return [*of(node.left), _RELATIONS[node.operator][1]]
        case AgeLimit():
            return ["old" if node.above else "recent"]


def _window_words(window: Window) -> list[str]:
    def short(microseconds: int) -> str:
        count, _, symbol = _in_units(microseconds)
        return count + symbol

    words = [] if window.within is None else [short(window.within)]
    words += [] if window.older_than is None else ["lag", short(window.older_than)]
    return words + ([] if window.latest is None else ["latest", str(window.latest)])


def join_words(schema: Schema, path: Path) -> str:
    """The last join of a path, such as "population → arrivals (by dest)"."""
    join, way = schema.joins[path[-1]], route(schema, path)
    return f"{join.left} → {join.right}" + (f" ({way})" if way else "")
