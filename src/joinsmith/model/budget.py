"""The time that `fit` may take."""

import time
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real

from joinsmith.errors import JoinsmithError
from joinsmith.task import parse_duration

Duration = str | float | timedelta


@dataclass(frozen=True)
class Budget:
    end: float | None
    """A reading of `time.monotonic`, or None for no limit."""

    @classmethod
    def starting_now(cls, budget: Duration | None) -> "Budget":
        """A bare number is seconds."""
        if budget is None:
            return cls(None)
        bare = isinstance(budget, Real) or str(budget).replace(".", "", 1).isdigit()
        try:
            return cls(time.monotonic() + parse_duration(f"{budget}s" if bare else budget) / 1e6)
        except JoinsmithError as error:
            raise JoinsmithError(f"budget: {error}") from None

    def deadline(self, share: float = 1.0) -> float | None:
        """When a step must end that may take this share of the time that is left."""
        now = time.monotonic()
        return None if self.end is None else now + share * max(self.end - now, 0)
