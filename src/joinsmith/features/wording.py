"""A sentence and a column name for each feature."""

import json
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise, takewhile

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
    "avg": "average",
    "min": "lowest",
    "max": "highest",
    "median": "median",
    "count_distinct": "number of distinct",
    "count_repeated": "number of repeats of",
    "var": "variance of",
    "stddev": "standard deviation of",
    "first": "earliest",
    "last": "latest",
}
_OPERATORS = {"+": "plus", "-": "minus", "*": "times", "/": "over"}
_RELATIONS = {
    "=": ("is the same as", "same"),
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
    """A term's name as seen from the rows of a path, with as much detail as fits. It may be any other term's too."""
    spellings = [_snake_case(" ".join(_words(schema, term, scope, detail))) for detail in (2, 1, 0)]
    return _cut(next((name for name in spellings if len(name) <= NAME_BYTES - 3), spellings[-1]), NAME_BYTES)


def unused_name(words: str, used: Container[str]) -> str:
    """Any text as a name that every database takes, with a number after it where that makes it new."""
    base = _snake_case(words)
    name, number = _cut(base, NAME_BYTES), 1
    while name in used:
        number += 1
        name = f"{_cut(base, NAME_BYTES - len(str(number)) - 1)}_{number}"
    return name


def _snake_case(words: str) -> str:
    letters = unicodedata.normalize("NFKD", words.casefold()).encode("ascii", "ignore").decode()
    name = "_".join(re.findall("[a-z0-9]+", letters)) or "feature"
    return name if name[0].isalpha() else f"f_{name}"


def _cut(name: str, length: int) -> str:
    """At the end of a word, if there is one."""
    if len(name) <= length:
        return name
    return re.sub("(_(by|if|via|lag|plus|minus|times|over))*_[^_]*$", "", name[: length + 1])[:length]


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
                return "age in days" if self.is_age(term) else f"days since {self.column(term.column)}"
            case Epoch():
                return f"day number of {self.column(term.column)}"
            case Calendar():
                return f"{_PARTS[term.part]} of {self.column(term.column)}"
            case Arithmetic():
                return self.arithmetic(term)
            case Weights() | Steps():
                return f"score for {self.scored(term)} ({self.extremes(term)})"
            case Indicator():
                return f"whether {self.condition(term.condition)}"
            case Aggregate():
                return f"its {self.aggregate(term, '')}" if self.path else self.aggregate(term, ",")

    def column(self, column: Column) -> str:
        if column.path == self.path and (self.bare or not self.path):
            return column.name
        if not column.path:
            return f"this row's {column.name}"
        name = f"{self.schema.name(column.path)}.{column.name}"
        way = route(self.schema, column.path)
        return f"{name} ({way})" if way and self.schema.grain(column.path) == () else name

    def is_age(self, term: Term | None) -> bool:
        return _is_age(self.schema, self.path, term)

    def arithmetic(self, term: Arithmetic) -> str:
        left, right = term.left, term.right
        operator = "divided by" if term.operator == "/" else _OPERATORS[term.operator]
        if self.path or not (isinstance(left, Aggregate) or isinstance(right, Aggregate)):
            return f"{self.operand(left)} {operator} {self.operand(right)}"
        first = self.aggregate(left, "") if isinstance(left, Aggregate) else self.operand(left)
        if not isinstance(right, Aggregate):
            own = isinstance(right, Column) and not right.path
            return f"{first}, {operator} " + (f"this row's {self.term(right)}" if own else self.operand(right))
        second = self.aggregate(right, "")
        if isinstance(left, Aggregate) and replace(left, window=right.window) == right:
            second = f"same {_window(right.window) or 'over all time'}"
        elif isinstance(left, Aggregate) and replace(left, where=right.where) == right:
            second = f"same {_Scope(self.schema, right.path, bare=True).where(right) or 'without that condition'}"
        return f"{first}, {operator} the {second}"

    def operand(self, term: Term) -> str:
        plain = not isinstance(term, Arithmetic | Aggregate | Indicator) or (self.path and _is_bare(term))
        return self.term(term) if plain else f"({self.term(term)})"

    def aggregate(self, term: Aggregate, comma: str) -> str:
        """`comma` sets off the condition, which only reads well at the end of a sentence."""
        inside = _Scope(self.schema, term.path, bare=True)
        way = route(self.schema, term.path)
        text, scores = inside.summary(term, f" ({way})" if way else ""), ""
        if isinstance(weights := _leftmost(term.value or term), Weights | Steps) and _is_weighted(term):
            scores = f" ({inside.extremes(weights)})"
        return f"{text}{comma} {inside.where(term)}{scores}" if term.where else text + scores

    def summary(self, term: Aggregate, way: str) -> str:
        """An aggregate of this scope's rows, without its condition."""
        table, value, how = self.schema.name(term.path), term.value, _AGGREGATIONS[term.aggregation]
        scope = f"{way} {_window(term.window)}".rstrip()
        rows = f"{table if re.search('[^isu]s$', table) else f'{table} rows'}{scope}"

        def of(value: Term, how: str) -> str:
            if isinstance(value, Column) and value.path == term.path:
                return f"{how} {table}.{value.name}{scope}"
            if isinstance(value, Aggregate):
                if _is_bare(value) and " " not in how and " " in _AGGREGATIONS[value.aggregation]:
                    return f"{how} {self.aggregate(value, '')} per row of {table}{scope}"
                return f"{how.removesuffix(' of')}, among {rows}, of each one's {self.aggregate(value, '')}"
            return f"{how} {self.term(value)} among {rows}"

        if value is None:
            return f"number of {rows}"
        if isinstance(value, Indicator) and term.aggregation in ("avg", "sum"):
            share = "share" if term.aggregation == "avg" else "number"
            return f"{share} of {rows} in which {self.condition(value.condition)}"
        if end := _end(self.schema, term):
            return f"days since the {end} row of {table}{scope}"
        if isinstance(weights := _leftmost(value), Weights | Steps) and _is_weighted(term):
            if isinstance(value, Arithmetic):
                return f"{of(value.right, how)}, weighted by {self.scored(weights)}"
            total = "total" if term.aggregation == "sum" else "average"
            return f"{total} score of {rows}, each scored by {self.scored(weights)}"
        return of(value, how)

    def where(self, term: Aggregate) -> str:
        clauses = [" and ".join(map(self.condition, clause)) or "anything holds" for clause in term.where]
        return f"where {', or where '.join(clauses)}" if clauses else ""

    def condition(self, condition: Condition) -> str:
        match condition:
            case Threshold(Since() as since) if condition.value >= 0:
                relation = "over" if condition.above else "at most"
                return f"{self.column(since.column)} is {relation} {_days(condition.value)} ago"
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
            case Comparison():
                relation, shared = _RELATIONS[condition.operator][0], _shared(self.schema, self.path, condition)
                if shared:
                    return f"{'the ' if isinstance(condition.left, Calendar) else ''}{shared} {relation} this row's"
                return f"{self.operand(condition.left)} {relation} {self.operand(condition.right)}"

    def scored(self, term: Weights | Steps) -> str:
        if isinstance(term, Weights):
            return self.column(term.column)
        return "age" if self.is_age(term.term) else self.operand(term.term)

    def extremes(self, term: Weights | Steps) -> str:
        """Up to three weights in full. Of more, the highest and the lowest say the most."""
        if isinstance(term, Weights):
            pairs = sorted(((weight, f"for {_levels(levels, 3)}") for levels, weight in term.groups), reverse=True)
        else:
            aged = self.is_age(term.term) and all(edge >= 0 for edge, _ in term.steps)
            edges = [(_days if aged else _number)(edge) for edge, _ in term.steps]
            spans = [f"from {low} to {high}" for low, high in pairwise(edges)]
            spans = [f"up to {edges[0]}", *spans, f"above {edges[-1]}"] if edges else ["always"]
            pairs = list(zip([*(weight for _, weight in term.steps), term.above], spans, strict=True))
        words = [f"{'+' if weight > 0 else ''}{_number(weight, 3)} {what}" for weight, what in pairs]
        if len(pairs) <= 3:
            return "; ".join(words) or "always 0"
        return f"highest {words[pairs.index(max(pairs))]}; lowest {words[pairs.index(min(pairs))]}"


def _leftmost(term: Term) -> Term:
    return _leftmost(term.left) if isinstance(term, Arithmetic) else term


def _is_bare(term: Term) -> bool:
    """Whether an aggregate's words cannot run into those after it."""
    return isinstance(term, Aggregate) and not term.where and isinstance(term.value, Column | None)


def _is_weighted(term: Aggregate) -> bool:
    """Whether it is the sum or average of some weights, or of a value times them."""
    value = term.value
    weights = value.left if isinstance(value, Arithmetic) and value.operator == "*" else value
    return term.aggregation in ("sum", "avg") and isinstance(weights, Weights | Steps)


def _is_age(schema: Schema, path: Path, term: Term | None) -> bool:
    clock = schema.clock(path)
    return clock is not None and term == Since(Column(clock, schema.table(clock).time or ""))


def _end(schema: Schema, term: Aggregate) -> str | None:
    """Which row's age an aggregate gives, if it is the "last" or the "first"."""
    ends = {"min": "last", "last": "last", "max": "first", "first": "first"}
    return ends.get(term.aggregation) if _is_age(schema, term.path, term.value) else None


def _shared(schema: Schema, path: Path, comparison: Comparison) -> str | None:
    """What a joined row and the population's both have, if that is what is compared: "carrier", or "weekday"."""
    match comparison.left, comparison.right:
        case Column(own, name), Column((), other) if name == other and own == path != ():
            return name
        case Calendar(column, part), Calendar(Column((), time), other) if part == other:
            return _PARTS[part] if _is_age(schema, path, Since(column)) and time == schema.table(()).time else None
    return None


def _window(window: Window) -> str:
    words = []
    if window.within is not None and window.older_than:
        words.append(f"between {duration(window.older_than)} and {duration(window.within)} ago")
    elif window.within is not None:
        words.append(f"in the last {duration(window.within).removeprefix('1 ')}")
    elif window.older_than:
        words.append(f"from over {duration(window.older_than)} ago")
    if window.older_than == 0:
        words.append("before the prediction time")
    if window.latest is not None:
        words.append("at the most recent time" if window.latest == 1 else f"at the {window.latest} most recent times")
    return " and ".join(words)


def _in_units(microseconds: int) -> tuple[str, str, str]:
    """A count of the largest unit that measures a duration exactly, or nearly so where that count would be long."""
    for length, unit, symbol in _UNITS:
        if microseconds % length == 0 or microseconds >= 10 * length:
            return _number(round(microseconds / length, 2)), unit, symbol
    return _number(microseconds / SECOND), "second", "s"


def _days(days: float) -> str:
    return duration(round(days * DAY))


def _number(value: float, digits: int = 6) -> str:
    """In plain digits where those are few, and without the sign of a negative zero."""
    if value == int(value) and abs(value) < 1e15:
        return f"{int(value):,}" if abs(value) >= 10_000 else str(int(value))
    text = f"{value:.{digits}g}"
    return format(Decimal(text), "f") if 1e-9 < abs(value) < 1e15 else text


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


def _words(schema: Schema, node: Term | Condition, scope: Path, detail: int) -> list[str]:
    """The words of a name. At detail 1 a condition loses its level, and at 0 an aggregate loses its condition."""

    def of(part: Term | Condition, path: Path = scope) -> list[str]:
        return _words(schema, part, path, detail)

    def table(path: Path) -> list[str]:
        return [schema.name(path), re.sub(r"_id\b| and\b", "", route(schema, path))]

    match node:
        case Column():
            if node.path == scope or not node.path or (scope and detail < 2):
                return [node.name]
            return [*table(node.path)[: 1 if scope else 2], node.name]
        case Since():
            return ["age"] if _is_age(schema, scope, node) else ["days since", *of(node.column)]
        case Epoch():
            return [*of(node.column), "days"]
        case Calendar():
            return [*of(node.column), node.part]
        case Weights():
            return [*of(node.column), "score"]
        case Steps():
            return [*of(node.term), "score"]
        case Arithmetic(Weights() | Steps() as weights, "*", value):
            return [*of(value), "by", *of(weights)[:-1]]
        case Arithmetic(Aggregate() as left, _, Aggregate() as right):
            first, second = of(left), of(right)
            same = replace(left, window=right.window, where=right.where) == right
            # The second says only how it differs from the first.
            common = sum(takewhile(bool, map(str.__eq__, first, second if same else second[:2])))
            rest = second[common:] or ["other" if right.where else "all"]
            return [*first, _OPERATORS[node.operator], *(word for word in rest if word != "if")]
        case Arithmetic():
            return [*of(node.left), _OPERATORS[node.operator], *of(node.right)]
        case Indicator():
            return of(node.condition)
        case Aggregate():
            words = table(node.path)
            if end := _end(schema, node):
                words += ["days since", end]
            else:
                share = isinstance(node.value, Indicator) and node.aggregation == "avg"
                words += ["share" if share else node.aggregation.removeprefix("count_")]
                words += of(node.value, node.path) if node.value else []
            words += _window_words(node.window)
            tested = [part for clause in node.where for part in clause if not isinstance(part, AgeLimit)]
            if not tested or not detail:
                return words
            test = of(tested[0], node.path)
            return [*words, *([] if test[0] in ("same", "other") else ["if"]), *test]
        case InSet():
            level = [str(node.levels[0]).removesuffix(".0")] if len(node.levels) == 1 and detail == 2 else []
            return [*of(node.column), *(["not"] if node.negated and level else []), *level]
        case Threshold():
            return [*of(node.term), "high" if node.above else "low"]
        case IsNull():
            return [*of(node.term), "known" if node.negated else "missing"]
        case Comparison():
            what = [node.left.part] if isinstance(node.left, Calendar) else of(node.left)
            relation = _RELATIONS[node.operator][1]
            return [relation, *what] if node.operator in ("=", "<>") else [*what, relation]
        case AgeLimit():
            return ["old" if node.above else "recent"]


def _window_words(window: Window) -> list[str]:
    def short(microseconds: int) -> str:
        count, _, symbol = _in_units(microseconds)
        return count.replace(",", "") + symbol

    words = [] if window.within is None else [short(window.within)]
    if window.older_than is not None:
        words.append(f"lag {short(window.older_than)}" if window.older_than else "before")
    return words + ([] if window.latest is None else [f"latest {window.latest}"])


def join_words(schema: Schema, path: Path) -> str:
    """The last join of a path, such as "population → arrivals (by dest)"."""
    join, way = schema.joins[path[-1]], route(schema, path)
    return f"{join.left} → {join.right}" + (f" ({way})" if way else "")
