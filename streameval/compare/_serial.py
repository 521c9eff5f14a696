"""A paired test for values in time order, where one bucket resembles the next.

Serial correlation shows as extra variance in the slowest waves of the series, and the mean is the
slowest wave of all. Each of a set of "noise plus drift" models predicts the variance of the mean
from those waves. The p-value averages their t tests, weighted by how well each model fits, so doubt
about the drift widens the interval. A Newey-West estimate leaves that doubt out and rejects a true
null far too often when drift hides under sampling noise.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from streameval.compare._result import Result, check_level
from streameval.compare._samples import Floats, paired, too_few_pairs, without_spread

_TEST = "paired t across buckets, allowing for serial correlation"
_FEWEST_BUCKETS = 5
_ENOUGH_BUCKETS = 30
_ENOUGH_INDEPENDENT_BUCKETS = 10
_WAVES = 24
_MEMORIES = 8
_DRIFT_TO_NOISE = (1 / 16, 1 / 4, 1.0, 250.0)  # in the fastest wave used
_CHANCE_OF_NO_DRIFT = 0.4


def across_buckets(a: ArrayLike, b: ArrayLike, *, level: float = 0.95) -> Result:
    """Test whether the mean of `a - b` is zero, given one value a bucket in time order.

    Every bucket counts the same. One where either value is NaN is left out.
    """
    check_level(level)
    first, second = paired({"a": a, "b": b}, allow_nan=True)
    defined = ~(np.isnan(first) | np.isnan(second))
    result = _test(first[defined], second[defined], level)
    if defined.all():
        return result
    left_out = f"Buckets with an undefined value were left out: {len(defined) - result.n:,}."
    return replace(result, note=f"{left_out} {result.note}".strip())


def _test(first: Floats, second: Floats, level: float) -> Result:
    differences, n = first - second, len(first)
    if n < _FEWEST_BUCKETS:
        return too_few_pairs(_TEST, differences, _FEWEST_BUCKETS)
    if answer := without_spread(_TEST, first, second):
        return answer

    mean = float(differences.mean())
    likelihoods, errors, degrees = _fit(differences - mean)
    prior = np.full(len(errors), (1 - _CHANCE_OF_NO_DRIFT) / (len(errors) - 1))
    prior[0] = _CHANCE_OF_NO_DRIFT
    weights = prior * likelihoods / (prior @ likelihoods)
    error = float(weights @ errors)

    def p_value(distance: float) -> float:
        return min(1.0, 2 * float(weights @ special.stdtr(degrees, -abs(distance) / errors)))

    quantile = -float(special.stdtrit(degrees, (1 - level) / 2))
    low, high = 0.0, quantile * float(errors.max())
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if p_value(middle) > 1 - level else (low, middle)

    note = ""
    if n < _ENOUGH_BUCKETS:
        note = f"With under {_ENOUGH_BUCKETS} buckets, a slow drift can pass for a lead."
    elif p_value(mean) < 1 - level:
        independent = (float(differences.std(ddof=1)) / error) ** 2
        rival_error = float(errors[likelihoods > 0.5].max())
        if independent < _ENOUGH_INDEPENDENT_BUCKETS or abs(mean) < quantile * rival_error:
            note = "A slow drift could also explain this lead; more buckets would tell."
    return Result(_TEST, mean / error, p_value(mean), mean, mean - high, mean + high, n, note=note)


def _fit(centred: Floats) -> tuple[Floats, Floats, int]:
    """Each model's relative likelihood and standard error of the mean; the degrees of freedom."""
    n = len(centred)
    degrees = min(n - 1, _WAVES)
    waves = np.cos(np.outer(np.arange(degrees + 1), np.arange(n) + 0.5) * math.pi / n)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    size = float(np.abs(centred).max())
    # The floor serves a series that only alternates, and so has nothing in its slow waves.
    power = np.maximum((waves[1:] @ (centred / size)) ** 2, 1e-12)

    shapes = _variance_by_wave(waves)
    scales = (power / shapes[:, 1:]).mean(axis=1)
    fit = -(np.log(shapes[:, 1:]).sum(axis=1) + degrees * np.log(scales)) / 2
    return np.exp(fit - fit.max()), size * np.sqrt(scales * shapes[:, 0] / n), degrees


def _variance_by_wave(waves: Floats) -> Floats:
    """A row for each model: pure noise first, then noise plus AR(1) drift of growing memory."""
    n = waves.shape[1]
    overlap = np.fft.irfft(np.abs(np.fft.rfft(waves, 2 * n)) ** 2)[:, :n]  # of a wave, by lag
    shapes = [np.ones(len(waves))]
    # Drift as slow as the whole series cannot be told from a lead; allowing for it hides both.
    longest = max(min(n, _ENOUGH_BUCKETS), n / 6)
    for memory in np.geomspace(max(1.0, n / _WAVES / 2), longest, _MEMORIES):
        drift = 2 * overlap @ np.exp(-np.arange(n) / memory) - 1
        shapes += [1 + ratio * drift / drift[-1] for ratio in _DRIFT_TO_NOISE]
    return np.array(shapes)
