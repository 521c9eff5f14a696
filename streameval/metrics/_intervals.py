# cython: infer_types=True
"""Confidence intervals from an estimate and its variance."""

import math

import cython

if not cython.compiled:
    from math import erf, exp, sqrt, tan

_NAN, _PI = math.nan, math.pi


def student(z: float, freedom: float) -> float:
    """The t quantile that matches a normal one, without loading scipy.

    Exact for 1 and 2 degrees of freedom; from 3, Fisher's expansion is within 0.2% at 95%.
    """
    if freedom < 3:
        level = erf(z / sqrt(2))
        if freedom < 2:
            return tan(_PI * level / 2)
        return level * sqrt(2 / max(1 - level * level, 1e-300))
    square = z * z
    first = (square + 1) / 4
    second = ((5 * square + 16) * square + 3) / 96
    third = (((3 * square + 19) * square + 17) * square - 15) / 384
    fourth = ((((79 * square + 776) * square + 1482) * square - 1920) * square - 945) / 92160
    return z * (1 + (first + (second + (third + fourth / freedom) / freedom) / freedom) / freedom)


def wilson(share: float, trials: float, z: float) -> tuple[float, float]:
    if not trials > 1e-300:
        return (0.0, 1.0) if trials == trials else (_NAN, _NAN)
    share = min(max(share, 0.0), 1.0)
    pull = z * z / (trials + z * z)
    middle = share + pull * (0.5 - share)
    half = sqrt(pull * (1 - pull) * share * (1 - share) + pull * pull / 4)
    return max(0.0, min(middle - half, share)), min(1.0, max(middle + half, share))


def score_interval(share: float, variance: float, trials: float, z: float) -> tuple[float, float]:
    """Wilson's interval at the sample size that gives this variance, or else at `trials`."""
    if variance > 1e-30 and 0 < share < 1:
        trials = share * (1 - share) / variance
    return wilson(share, trials, z)


def logit_interval(share: float, variance: float, trials: float, z: float) -> tuple[float, float]:
    if not (variance > 1e-30 and 0 < share < 1 and trials >= 2):
        return wilson(share, trials, z)
    stretch = exp(min(student(z, trials - 1) * sqrt(variance) / (share * (1 - share)), 700.0))
    return share / (share + (1 - share) * stretch), share / (share + (1 - share) / stretch)


def log_interval(value: float, error: float, quantile: float) -> tuple[float, float]:
    if not value > 0 or error != error:
        return (value, value) if error == error else (_NAN, _NAN)
    stretch = exp(min(quantile * error / value, 700))
    return value / stretch, value * stretch
