"""Whole-number options, such as the number of threads."""

from numbers import Integral

from joblib import cpu_count

from joinsmith.errors import JoinsmithError


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) < 2**31:
        raise JoinsmithError(f"{name} must be a whole number from {least} to {2**31 - 1:,}, not {value!r}.")
    return int(value)


def thread_count(threads: int | None) -> int:
    """Every core by default. More threads than cores only make LightGBM's wait for each other."""
    return cpu_count() if threads is None else min(whole_number("threads", threads, 1), cpu_count())
