"""A value with its uncertainty, and the level of confidence."""

import math
from functools import lru_cache
from typing import NamedTuple

from streameval.metrics._arguments import number

NAN = math.nan


class Summary(NamedTuple):
    """A value, what the sketch guarantees (`least`, `most`), and its sampling uncertainty."""

    value: float
    least: float
    most: float
    standard_error: float
    low: float
    high: float


UNDEFINED = Summary(NAN, NAN, NAN, NAN, NAN, NAN)


def exact(value: float, error: float = NAN, low: float = NAN, high: float = NAN) -> Summary:
    return Summary(value, value, value, error, low, high)


@lru_cache(maxsize=32)
def z_for(level: float) -> float:
    from statistics import NormalDist

    if not 0 < number("level", level) < 1:
        raise ValueError(f"level={level!r} is not between 0 and 1. Pass 0.95 for 95%.")
    return -NormalDist().inv_cdf((1 - level) / 2)
