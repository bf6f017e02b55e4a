"""Better lengths for the best windows. The proposed ones are far apart, and the true one may lie between them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from joinsmith.engine.aggregate import visits_pairs
from joinsmith.engine.threads import in_threads
from joinsmith.features import terms as t
from joinsmith.features.schema import DAY, SECOND
from joinsmith.learn.guide import Candidate, candidate
from joinsmith.learn.objective import Gradients, trend_z
from joinsmith.learn.rows import Rows
from joinsmith.learn.trees import quantile_bins

_TUNED = 6
_COARSE, _FINE = (0.55, 0.7, 0.85, 1.2, 1.45, 1.8), np.linspace(0.88, 1.12, 9).tolist()
_LEAST_Z = 3.5
_UNITS = (DAY, 3600 * SECOND, 60 * SECOND, SECOND)


def tune(rows: Rows, best: Sequence[Candidate], gradients: list[Gradients], threads: int) -> list[Candidate]:
    """For some of the best features, the length at which the change in value most surely follows the gradients."""

    def attempt(job: tuple[Candidate, t.Aggregate]) -> Candidate | None:
        found, term = job
        for factors in (_COARSE, _FINE):
            lengths = dict.fromkeys(_rounded(factor * (term.window.within or 0)) for factor in factors)
            terms = [replace(term, window=t.Window(length)) for length in lengths]
            values = rows.database.evaluate(terms, rows.table).T
            changes = [quantile_bins(np.nan_to_num(other - found.values)) for other in values]
            zs = [max(trend_z(change, output, rows.blocks) for output in gradients) for change in changes]
            if max(zs) < _LEAST_Z:
                return None
            term = terms[place := int(np.argmax(zs))]
        return candidate(term, "windows", values[place])

    windowed = [
        (found, term) for found in best if isinstance(term := found.term, t.Aggregate) and _is_plain(term.window)
    ]
    jobs = [(found, term) for found, term in windowed if not visits_pairs(rows.database.tables, term)][:_TUNED]
    return list({found.term: found for found in in_threads(attempt, jobs, threads) if found}.values())


def _is_plain(window: t.Window) -> bool:
    return bool(window.within) and window == t.Window(window.within)


def _rounded(length: float) -> int:
    """To whole days, hours, minutes or seconds: the largest of which it has at least three."""
    unit = next((unit for unit in _UNITS if length >= 3 * unit), 1)
    return round(length / unit) * unit
