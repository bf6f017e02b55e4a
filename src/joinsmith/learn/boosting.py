"""The three learners in turn, each fitting what the guide has left to explain, and then the final choice."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from joinsmith.engine import Database
from joinsmith.engine.threads import Array, in_threads
from joinsmith.features import terms as t
from joinsmith.features.naming import names
from joinsmith.learn import rules, weights, windows
from joinsmith.learn.guide import Candidate, Guide, candidate
from joinsmith.learn.objective import Gradients, z_score
from joinsmith.learn.rows import MOST_ROWS, Rows, draw_rows
from joinsmith.learn.selection import merits, select
from joinsmith.learn.settings import Settings
from joinsmith.learn.survey import Site, survey

log = logging.getLogger("joinsmith")

_SHORTLIST = 200
_SEARCHES = 8
"""Rules are sought this many at a time, against the same gradients, whatever the number of threads."""
_WEIGHED_PAIRS = 3e6
_SURE = 4.0
"""A z-score that chance does not reach in a few hundred tries."""


def learn_features(
    database: Database,
    rows: pa.Table,
    target: Array,
    kind: str,
    metric: str,
    settings: Settings,
    groups: Array | None = None,
) -> list[t.Feature]:
    """Features for a target of numbers or class codes, from the most important down."""
    if not database.schema.joins or not settings.max_features or rows.num_rows < 2:
        return []
    loss = "logistic" if kind != "regression" else "absolute" if metric == "mae" else "squared"
    learning = Learning(draw_rows(database, rows, target, loss, groups, MOST_ROWS, settings.seed), settings)
    if "windows" in settings.learners:
        learning.add_windows()
    if "weights" in settings.learners:
        learning.add_weights()
    if "rules" in settings.learners:
        learning.add_rules()
    chosen = learning.choose()
    total = sum(merit for _, merit in chosen) or 1.0
    labels = names(database.schema, [found.term for found, _ in chosen], [*rows.column_names, database.schema.target])
    return [
        t.Feature(name, found.term, found.learner, merit / total)
        for name, (found, merit) in zip(labels, chosen, strict=True)
    ]


class Learning:
    """The state of one search: the candidates so far, and the guide's latest fit to them."""

    def __init__(self, rows: Rows, settings: Settings) -> None:
        self.rows, self.settings, self.threads = rows, settings, settings.threads
        self.deadline = settings.deadline or np.inf
        self.random = np.random.default_rng(settings.seed)
        self.sites = survey(rows, settings.seed, self.threads)
        self.guide = Guide(rows, settings.seed, self.threads)
        self.fit = self.own_fit = self.guide.fit([], self.deadline)
        self.pool: list[Candidate] = []
        self.merits: dict[t.Term, float] = {}
        self.evidence = 0.0
        """The greatest z-score of a gain on rows that played no part in finding it."""

    def _evaluate(self, terms: Sequence[t.Term], learner: str, threads: int) -> list[Candidate]:
        values = self.rows.database.evaluate(terms, self.rows.table, threads).T
        found = in_threads(lambda place: candidate(terms[place], learner, values[place]), range(len(terms)), threads)
        return [one for one in found if one.bins.min() < one.bins.max()]

    def _refit(self, added: list[Candidate]) -> None:
        """Fit the guide from scratch, and keep a shortlist."""
        pool = [*self.pool, *added]
        self.fit = self.guide.fit(pool, self.deadline)
        kept = select(pool, merits(self.fit), max(_SHORTLIST, self.settings.max_features))
        self.pool, self.merits = [found for found, _ in kept], {found.term: merit for found, merit in kept}

    def _paid(self) -> dict[object, float]:
        """The share of the merit so far that each path, value and tested term had a part in."""
        paid: dict[object, float] = defaultdict(float)
        total = sum(self.merits.values()) or 1.0
        for term, merit in self.merits.items():
            parts = set(t.walk(term))
            for part in parts | {part.path for part in parts if isinstance(part, t.Aggregate)}:
                paid[part] += merit / total
        return paid

    def add_windows(self) -> None:
        terms = windows.propose(self.rows, self.sites, 1.0, self.settings.seed)
        log.info("Trying %d windows and parents' columns", len(terms))
        self._refit(self._evaluate(terms, "windows", self.threads))
        self.evidence = z_score(self.own_fit.losses - self.fit.losses, self.rows.blocks)
        own = [found for found in self.guide.own if isinstance(found.term, t.Column)][:8]
        best = [*self.pool[:22], *own, *self.pool[22:]]
        if combined := windows.combine(best, self.guide.gradients(self.fit), self.threads):
            self._refit(combined)

    def add_weights(self) -> None:
        log.info("Learning weights")
        paid = self._paid()
        targets = [*self.guide.gradients(self.own_fit), *(self.guide.gradients(self.fit) if self.pool else [])]
        found: list[tuple[float, Candidate]] = []
        for site in self.sites:
            window = next((w for w in reversed(site.pairs) if site.pairs[w] * len(self.rows) <= _WEIGHED_PAIRS), None)
            if window is None or site.reach is None or site.pairs[window] > site.pairs[site.reach]:
                continue
            numbers = [value for value in site.numbers if not isinstance(value, t.Calendar)]
            valued = sorted(numbers, key=lambda value: -paid[value])[:4]
            matches = weights.matches(self.rows, site, window)
            attempt = partial(self._weigh, site, window, matches, targets)
            found += [one for some in in_threads(attempt, weights.trials(site, valued), self.threads) for one in some]
        if found:
            self._refit([one for _, one in found])

    def _weigh(
        self, site: Site, window: t.Window, matches: tuple, targets: list[Gradients], trial: weights.Trial
    ) -> list:
        design = weights.design(self.rows, site, window, matches, trial)
        solved = [weights.solve(self.rows, site, design, target) for target in targets] if design else []
        return [one for one in solved if one]

    def add_rules(self) -> None:
        sites = [site for site in self.sites if site.path and site.reach]
        alone = "windows" not in self.settings.learners
        pairs = sum(site.pairs[site.reach] for site in sites if site.reach) * self.rows.total
        limits = (float(np.clip(pairs / 20, 1e5, 6e5)), self.settings.max_conditions)
        failures, yields = 0, dict.fromkeys((site.path for site in sites), 1.0)
        for number in range((16 if alone else 3) if sites else 0):
            log.info("Searching for rules, round %d", number + 1)
            paid, outputs = self._paid(), self.guide.gradients(self.fit)
            odds = np.array([yields[site.path] * (0.2 + paid[site.path]) for site in sites])
            places = np.searchsorted(
                (odds / odds.sum()).cumsum(), (np.arange(_SEARCHES) + self.random.random()) / _SEARCHES
            )
            favoured = {term: 5 * share for term, share in paid.items()}

            def attempt(job: tuple[int, np.random.Generator]) -> tuple[float, list[Candidate]]:
                place, random = job
                gradients = outputs[random.integers(len(outputs))]
                found = rules.search(self.rows, sites[place], gradients, favoured, limits, random)
                if found is None or found.z < 1.5 or found.retained < 0.15 or found.term in self.merits:
                    return 0.0, []
                return found.z, self._evaluate([found.term], "rules", 1)

            results = in_threads(attempt, zip(places, self.random.spawn(_SEARCHES), strict=True), self.threads)
            for place, (z, _) in zip(places, results, strict=True):
                yields[sites[place].path] = 0.8 * yields[sites[place].path] + 0.2 * (1.5 if z else 0.2)
                self.evidence = max(self.evidence, z)
            added = list({one.term: one for _, some in results for one in some}.values())
            failures = 0 if added else failures + 1
            if failures >= 2:
                break
            if added:
                self.pool += added
                self.fit = self.guide.fit(self.pool, self.deadline, self.fit)
                for found, merit in zip(self.pool, merits(self.fit).tolist(), strict=True):
                    self.merits[found.term] = self.merits.get(found.term, 0.0) + merit

    def choose(self) -> list[tuple[Candidate, float]]:
        self._refit([])
        chosen = [(found, self.merits[found.term]) for found in self.pool]
        return [pair for pair in chosen if pair[1] > 0][: self.settings.max_features]
