"""A first look at each path: what its rows offer to aggregate and to test, and on what time scales."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from joinsmith.engine.aggregate import age_term, count_pairs, hops, visit
from joinsmith.engine.scope import WHOLE, Scope
from joinsmith.engine.threads import Array, in_threads
from joinsmith.features import terms as t
from joinsmith.features.schema import Path, Schema
from joinsmith.learn.rounding import DURATIONS
from joinsmith.learn.rows import Rows

_PAIRS_PER_ROW = 200
_PAIRS_IN_ALL = 3e7
"""A feature may visit the greater of these two numbers of pairs. Beyond that it gets a window, or is rejected."""
_LOOK_PAIRS = 40_000
_MOST_WINDOWS = 5
_MOST_PATHS = 40


class Category(NamedTuple):
    column: t.Column
    frequent: tuple[t.Level, ...]
    """The most frequent levels, in that order."""
    distinct: int


@dataclass(frozen=True)
class Site:
    """One to-many path or, with the empty path, the population and its parents."""

    path: Path
    look: Scope
    """A sample of its rows."""
    numbers: list[t.Term]
    categories: list[Category]
    """Those two: what describes the path's last table, from its columns, its parents and its children."""
    context: list[t.Term]
    """What describes the tables earlier on the path, the population among them."""
    comparisons: list[t.Comparison]
    age: t.Since | None
    pairs: dict[t.Window, float]
    """The windows worth trying, from the narrowest to no limit, with their mean number of pairs for one row."""
    reach: t.Window | None
    """The widest window whose pairs can be visited, if any."""
    step: int | None = None
    """The time between rows, if they form a regular series."""


def survey(rows: Rows, seed: int, threads: int) -> list[Site]:
    """The population's site, then one for each to-many path that has matches."""
    schema, random = rows.database.schema, np.random.default_rng(seed)
    in_threads(rows.database.tables.index, list(schema.paths()), threads)
    paths = sorted((path for path in schema.paths() if schema.grain(path) == path), key=len)[:_MOST_PATHS]
    probe = rows.scope.part(random.permutation(len(rows))[:2000].astype(np.int32))
    affordable = max(_PAIRS_PER_ROW, _PAIRS_IN_ALL / rows.total)
    found = in_threads(lambda path: _site(probe, path, affordable), paths, threads)
    sites = {site.path: site for site in found if site}
    for path in sorted(sites, key=len, reverse=True):
        if (above := schema.grain(path[:-1])) in sites:
            sites[above].numbers.extend(_nested(sites[path], sites[above]))
    numbers, categories = _describe(rows.scope, _readings(schema, ()))
    return [Site((), rows.scope, numbers, categories, [], [], None, {WHOLE: 1.0}, WHOLE), *sites.values()]


def _site(probe: Scope, path: Path, affordable: float) -> Site | None:
    schema, age = probe.schema, age_term(probe.schema, path)
    pairs = {WHOLE: float(count_pairs(probe, path).mean())}
    if age and schema.clock(path) == hops(schema, (), path)[0]:
        windows = map(t.Window, DURATIONS)
        pairs = {window: float(count_pairs(probe, path, window).mean()) for window in windows} | pairs
    reach = next((window for window in reversed(pairs) if 0 < pairs[window] <= affordable), None)
    counts = count_pairs(probe, path, reach or WHOLE).cumsum()
    size = min(int(np.searchsorted(counts, _LOOK_PAIRS)) + 1, probe.size)
    if counts[size - 1] > 1000 * _LOOK_PAIRS:
        return None
    look, offsets = visit(probe.part(np.arange(size, dtype=np.int32)), path, reach or WHOLE)
    if not look.size:
        return None
    if age and len(pairs) == 1:
        shares = np.searchsorted(np.sort(look.age()), DURATIONS, side="right") / look.size
        pairs = {t.Window(limit): share * pairs[WHOLE] for limit, share in zip(DURATIONS, shares, strict=True)} | pairs
    keys = {t.Column(path, right) for _, right in schema.joins[path[-1]].on}
    numbers, categories = _describe(look, [term for term in _readings(schema, path) if term not in {*keys, age}])
    earlier = [term for grain in [(), *hops(schema, (), path)[:-1]] for term in _readings(schema, grain)]
    context_numbers, context_categories = _describe(look, [term for term in earlier if term != age])
    context = [*context_numbers, *(category.column for category in context_categories)]
    site = Site(path, look, numbers, categories, context, [], age, _ladder(pairs, reach), reach)
    return replace(site, comparisons=_comparisons(site), step=_step(look, offsets) if age else None)


def _readings(schema: Schema, path: Path) -> list[t.Term]:
    """The columns of a table and its parents. A parent's copy of the key that led to it would say nothing new."""
    terms = []
    for parent in schema.parents(path):
        copies = {t.Column(parent, right) for _, right in schema.joins[parent[-1]].on} if parent != path else set()
        terms += [term for term in t.column_terms(schema, parent) if term not in copies]
    return terms


def _describe(look: Scope, terms: list[t.Term]) -> tuple[list[t.Term], list[Category]]:
    """Sort terms into numbers and categories. Leave out constants, and copies of an earlier number."""
    numbers: dict[bytes, t.Term] = {}
    categories = []
    if look.path and (age := age_term(look.schema, look.path)):
        terms = [age, *terms]
    for term in terms:
        if isinstance(term, t.Column) and t.is_category(look.schema, term):
            codes, counts = np.unique(look.column(term), return_counts=True)
            known = np.flatnonzero(codes >= 0)
            frequent = codes[known[np.argsort(-counts[known], kind="stable")[:16]]]
            if len(codes) > 1:
                categories.append(
                    Category(term, tuple(look.levels(term).values.take(frequent).to_pylist()), len(known))
                )
        elif not ((values := look.values(term)) == values[0]).all() and not np.isnan(values).all():
            numbers.setdefault(values.tobytes(), term)
    age = age_term(look.schema, look.path)
    return [term for term in numbers.values() if term != age], categories


def _ladder(pairs: dict[t.Window, float], reach: t.Window | None) -> dict[t.Window, float]:
    """A few windows whose numbers of matches rise in even ratios."""
    top = pairs[reach or WHOLE]
    useful = [window for window in pairs if min(1.5, top / 20) <= pairs[window] <= 0.75 * top]
    chosen = {WHOLE, reach}
    if useful:
        sizes = np.log([pairs[window] for window in useful])
        aims = np.linspace(sizes[0], np.log(top), _MOST_WINDOWS + 1)[:-1]
        aims = aims if aims[1] - aims[0] > np.log(2) else np.arange(sizes[0], np.log(top), np.log(2))
        chosen |= {useful[int(np.abs(sizes - aim).argmin())] for aim in aims}
    chosen |= {next((window for window in pairs if 8 * top <= pairs[window] < pairs[WHOLE] / 2), WHOLE)}
    return {window: count for window, count in pairs.items() if window in chosen}


def _step(look: Scope, offsets: Array) -> int | None:
    within_a_row = np.ones(look.size + 1, bool)
    within_a_row[offsets] = False
    gaps, counts = np.unique(np.diff(look.times())[within_a_row[1:-1]], return_counts=True)
    regular = len(gaps) and counts.max() > 0.8 * counts.sum() and gaps[counts.argmax()] > 0
    return int(gaps[counts.argmax()]) if regular else None


def _comparisons(site: Site) -> list[t.Comparison]:
    """Pair a joined term with one of the population's that has the same meaning: by name, or by shared levels."""
    found = []
    ours = [term for term in site.context if not site.look.schema.grain(_column(term).path)]
    for joined in [*site.numbers, *(category.column for category in site.categories)]:
        for own in ours:
            categories = [t.is_category(site.look.schema, term) for term in (joined, own)]
            if isinstance(joined, t.Calendar) and isinstance(own, t.Calendar):
                found += [t.Comparison(joined, "=", own)] if joined.part == own.part else []
            elif isinstance(joined, t.Column) and isinstance(own, t.Column) and categories[0] == categories[1]:
                same = _same_levels(site.look, joined, own) if categories[0] else joined.name == own.name
                found += [t.Comparison(joined, "=" if categories[0] else ">", own)] if same else []
    return [comparison for comparison in found if 0 < site.look.holds(comparison).mean() < 1]


def _column(term: t.Term) -> t.Column:
    return next(part for part in t.walk(term) if isinstance(part, t.Column))


def _same_levels(look: Scope, joined: t.Column, own: t.Column) -> bool:
    theirs, ours = look.levels(joined), look.levels(own)
    if theirs.values.type != ours.values.type:
        return False
    return joined.name == own.name or (len(ours) > 20 and (theirs.translate(ours) >= 0).mean() > 0.8)


def _nested(inner: Site, outer: Site) -> list[t.Term]:
    """Summaries of a child's rows, to stand as columns of the table above it."""
    tables = inner.look.tables
    plain = [term for term in inner.numbers if isinstance(term, t.Column | t.Aggregate)][:6]
    found = [t.Aggregate(inner.path, "count")]
    found += [t.Aggregate(inner.path, aggregation, term) for term in plain for aggregation in ("sum", "max")]
    if tables.fan_out(inner.path) <= _PAIRS_PER_ROW:
        found += [t.Aggregate(inner.path, "count_distinct", category.column) for category in inner.categories[:2]]
    affordable = [term for term in found if inner.reach == WHOLE or tables.is_static(term, outer.path)]
    return _describe(outer.look, list(affordable))[0]
