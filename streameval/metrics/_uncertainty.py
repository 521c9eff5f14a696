"""Confidence intervals from an estimate and its variance."""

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


def student(z: float, freedom: float) -> float:
    """The t quantile that matches a normal one, without loading scipy.

    Exact for 1 and 2 degrees of freedom; from 3, Fisher's expansion is within 0.2% at 95%.
    """
    if freedom < 3:
        level = math.erf(z / math.sqrt(2))
        if freedom < 2:
            return math.tan(math.pi * level / 2)
        return level * math.sqrt(2 / max(1 - level * level, 1e-300))
    square = z * z
    first = (square + 1) / 4
    second = ((5 * square + 16) * square + 3) / 96
    third = (((3 * square + 19) * square + 17) * square - 15) / 384
    fourth = ((((79 * square + 776) * square + 1482) * square - 1920) * square - 945) / 92160
    return z * (1 + (first + (second + (third + fourth / freedom) / freedom) / freedom) / freedom)


def wilson(share: float, trials: float, z: float) -> tuple[float, float]:
    if not trials > 1e-300:
        return (0.0, 1.0) if trials == trials else (NAN, NAN)
    share = min(max(share, 0.0), 1.0)
    pull = z * z / (trials + z * z)
    middle = share + pull * (0.5 - share)
    half = math.sqrt(pull * (1 - pull) * share * (1 - share) + pull * pull / 4)
    return max(0.0, min(middle - half, share)), min(1.0, max(middle + half, share))


def score_interval(share: float, variance: float, trials: float, z: float) -> tuple[float, float]:
    """Wilson's interval at the sample size that gives this variance, or else at `trials`."""
    if variance > 1e-30 and 0 < share < 1:
        trials = share * (1 - share) / variance
    return wilson(share, trials, z)


def logit_interval(share: float, variance: float, trials: float, z: float) -> tuple[float, float]:
    if not (variance > 1e-30 and 0 < share < 1 and trials >= 2):
        return wilson(share, trials, z)
    stretch = math.exp(
        min(student(z, trials - 1) * math.sqrt(variance) / (share * (1 - share)), 700)
    )
    return share / (share + (1 - share) * stretch), share / (share + (1 - share) / stretch)


def log_interval(value: float, error: float, quantile: float) -> tuple[float, float]:
    if not value > 0 or error != error:
        return (value, value) if error == error else (NAN, NAN)
    stretch = math.exp(min(quantile * error / value, 700))
    return value / stretch, value * stretch
