"""The feature learners' options, checked before any data is read."""

from collections.abc import Sequence

from joinsmith.errors import JoinsmithError, suggest
from joinsmith.learn.settings import LEARNERS, Settings
from joinsmith.model.counts import thread_count, whole_number


def learner_settings(
    learners: str | Sequence[str], max_features: int, max_conditions: int, seed: int, threads: int | None
) -> Settings:
    given = [name.strip().lower() for name in (learners.split(",") if isinstance(learners, str) else learners)]
    for name in given or [""]:
        if name not in LEARNERS:
            raise JoinsmithError(f'learners: there is no learner "{name}". {suggest(name, LEARNERS)}')
    return Settings(
        learners=tuple(name for name in LEARNERS if name in given),
        max_features=whole_number("max_features", max_features, 1),
        max_conditions=whole_number("max_conditions", max_conditions, 0),
        seed=whole_number("seed", seed, 0),
        threads=thread_count(threads),
    )
