"""Run another AutoML system for a short while, and read its choice as a pipeline."""

import importlib.util
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from joinsmith.errors import JoinsmithError, suggest, warn
from joinsmith.pipelines.encode import Columns, Encoding
from joinsmith.pipelines.parse import parse
from joinsmith.pipelines.primitives import Kind
from joinsmith.pipelines.run import pad_rare_classes, steady
from joinsmith.pipelines.spec import Pipeline

log = logging.getLogger("joinsmith")

_ROWS = 10_000


def _flaml(x: NDArray, y: NDArray, kind: Kind, seconds: float) -> list[Any]:
    from flaml import AutoML

    search = AutoML(time_budget=seconds, n_jobs=1, verbose=0, seed=0, retrain_full=False, model_history=True)
    search.fit(x, y, task="regression" if kind == "regression" else "classification")
    return [search.best_model_for_estimator(search.best_estimator).estimator]


def _tpot(x: NDArray, y: NDArray, kind: Kind, seconds: float) -> list[Any]:
    import tpot
    from distributed import Client

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **local) as client:
        search = (tpot.TPOTRegressor if kind == "regression" else tpot.TPOTClassifier)(
            search_space="linear-light",
            cv=3,
            # TPOT looks at the clock only between generations, so they are kept short.
            population_size=6,
            max_time_mins=seconds / 80,
            max_eval_time_mins=seconds / 600,
            client=client,
            random_state=0,
            verbose=0,
        )
        return [step for _, step in search.fit(x, y).fitted_pipeline_.steps]


ADVISORS: dict[str, Callable[[NDArray, NDArray, Kind, float], list[Any]]] = {"flaml": _flaml, "tpot": _tpot}


def check_advisor(name: str) -> None:
    if name not in ADVISORS:
        raise JoinsmithError(f'There is no advisor "{name}". {suggest(name, ADVISORS)}')
    if importlib.util.find_spec(name) is None:
        raise JoinsmithError(f'The advisor {name} is not installed. Install it with: pip install "joinsmith[{name}]"')


def ask(name: str, columns: Columns, y: NDArray, kind: Kind, seconds: float) -> Pipeline | None:
    """None, with a warning, where the advisor fails or chooses an estimator that is not on the allow-list."""
    check_advisor(name)
    log.info("Asking %s, for up to %.0f s", name, seconds := max(seconds, 1))
    rows = np.random.default_rng(0).permutation(len(y))[:_ROWS]
    if kind != "regression":
        rows = np.concatenate([rows, rows[pad_rare_classes(y[rows])]])
    sample = {column: np.asarray(columns[column])[rows] for column in columns}
    x = Encoding.learn(sample).matrix(sample)
    y = y[rows] if kind == "regression" else np.unique(y[rows], return_inverse=True)[1]
    try:
        with steady():
            steps = ADVISORS[name](np.where(np.isnan(x), np.nan_to_num(np.nanmedian(x, axis=0)), x), y, kind, seconds)
        return parse("\n".join(map(_call, steps)), name)
    except Exception as error:  # whatever another system raises, the fit can go on without its advice
        warn(f"The advisor {name} gave no advice that joinsmith can use, so it goes on without: {error}")
        return None


def _call(step: Any) -> str:
    # An estimator's own repr is cut short when it is long.
    params = {name: v.item() if isinstance(v, np.generic) else v for name, v in step.get_params(deep=False).items()}
    plain = {
        k: float(f"{v:.3g}") if isinstance(v, float) else v
        for k, v in params.items()
        if isinstance(v, int | float | str)
    }
    return f"{type(step).__name__}(**{plain!r})"
