"""Tests on paired numbers: one value a model for each fold, data set or event."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from streameval.compare._result import (
    Result,
    check_level,
    constant_difference,
    from_standard_error,
    identical,
    untestable,
)

Floats = NDArray[np.float64]

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
_MOST_EXACT_PAIRS = 100


def paired_t(a: ArrayLike, b: ArrayLike, *, level: float = 0.95) -> Result:
    """Student's paired t test of whether the mean of `a - b` is zero."""
    check_level(level)
    first, second = paired({"a": a, "b": b})
    return _t_test("paired t", first, second, level)


def equal_variance(a: ArrayLike, b: ArrayLike, *, level: float = 0.95) -> Result:
    """Test whether paired samples have one variance; `difference` is var(a) - var(b).

    A paired t test of squared deviations. Unlike the F test, it needs the samples to be neither
    independent of each other nor normal.
    """
    check_level(level)
    first, second = paired({"a": a, "b": b})
    n = len(first)
    if n < 3:
        return untestable("equal variance", math.nan, n, _too_few(n, 3))
    rounding = _rounding(first, second)
    first, second = np.abs(first - first.mean()), np.abs(second - second.mean())
    if np.abs(first - second).max() <= rounding:
        return identical("equal variance", n)
    return _t_test("equal variance", first**2 * n / (n - 1), second**2 * n / (n - 1), level)


def wilcoxon(a: ArrayLike, b: ArrayLike, *, level: float = 0.95) -> Result:
    """Wilcoxon's signed-rank test; `difference` is the Hodges-Lehmann estimate of `a - b`.

    Zero differences are left out of the p-value, which is exact up to 100 pairs, ties or not.
    `statistic` is the smaller of the two rank sums.
    """
    from scipy import stats  # slow to import, and the streaming comparison does without it

    check_level(level)
    first, second = paired({"a": a, "b": b})
    n = len(first)
    if n < 2:
        return too_few_pairs("Wilcoxon", first - second, 2)
    differences = np.sort(first - second)
    differences[np.abs(differences) <= _rounding(first, second)] = 0.0
    signed = differences[differences != 0]
    if not len(signed):
        return identical("Wilcoxon", n)

    ranks = stats.rankdata(np.abs(signed))
    statistic = float(min(ranks[signed > 0].sum(), ranks[signed < 0].sum()))
    if len(signed) <= _MOST_EXACT_PAIRS:
        p_value = min(1.0, 2 * float(_rank_sum_cdf(2 * ranks)[round(2 * statistic)]))
    else:
        p_value = float(stats.wilcoxon(signed).pvalue)
    note = ""
    if 0.5 ** (len(signed) - 1) > 1 - level:
        note = f"Too few pairs differ ({len(signed)}) for p to fall below {1 - level:.2g}."
    estimate = _hodges_lehmann(differences, level)
    return Result("Wilcoxon", statistic, p_value, *estimate, n, note=note)


def friedman(
    results: Mapping[str, ArrayLike],
    *,
    level: float = 0.95,
    pairwise: Callable[..., Result] = wilcoxon,
) -> Result:
    """Friedman's test of whether three or more models, `{name: value by fold}`, rank alike.

    `pairs` holds the `pairwise` test of every two models. Their p-values are Holm-corrected and
    their intervals Bonferroni-corrected, so each set holds for all the pairs together.
    """
    from scipy import stats

    check_level(level)
    if not isinstance(results, Mapping):
        raise TypeError(f"friedman takes {{name: values}}, not a {type(results).__name__}.")
    if len(results) < 3:
        raise ValueError(
            f"friedman needs 3 or more models and got {len(results)}. "
            "For two, use wilcoxon or paired_t."
        )
    columns = dict(zip(results, paired(results), strict=True))
    table = np.array(list(columns.values()))
    n = table.shape[1]
    if n < 2:
        return untestable("Friedman", math.nan, n, _too_few(n, 2))

    names = list(itertools.combinations(columns, 2))
    joint_level = 1 - (1 - level) / len(names)
    pairs = _holm({(a, b): pairwise(columns[a], columns[b], level=joint_level) for a, b in names})
    if (table == table[0]).all():
        statistic, p_value, note = 0.0, 1.0, "The models do not differ on any fold."
    else:
        statistic, p_value, note = *map(float, stats.friedmanchisquare(*table)), ""
    return Result(
        "Friedman", statistic, p_value, math.nan, math.nan, math.nan, n, note=note, pairs=pairs
    )


def paired(samples: Mapping[str, Any], *, allow_nan: bool = False) -> list[Floats]:
    """Each sample as a vector of finite floats, all of one length."""
    vectors = []
    for name, sample in samples.items():
        try:
            vector = np.asarray(sample, dtype=np.float64)
            if isinstance(sample, np.ma.MaskedArray):
                vector = np.where(np.ma.getmaskarray(sample), np.nan, vector)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must be a sequence of numbers: {error}") from None
        if vector.ndim != 1:
            raise ValueError(f"{name} has shape {vector.shape}. Pass one number for each pair.")
        bad = np.flatnonzero(np.isinf(vector) if allow_nan else ~np.isfinite(vector))
        if len(bad):
            raise ValueError(
                f"{name}[{bad[0]}] is {vector[bad[0]]}, not a finite number. "
                "Leave that position out for every model."
            )
        vectors.append(vector)
    if len({len(vector) for vector in vectors}) > 1:
        lengths = ", ".join(f"{k} has {len(v)}" for k, v in zip(samples, vectors, strict=True))
        raise ValueError(f"A paired test needs the same number of values from each: {lengths}.")
    return vectors


def too_few_pairs(test: str, differences: Floats, least: int) -> Result:
    n = len(differences)
    return untestable(test, float(differences.mean()) if n else math.nan, n, _too_few(n, least))


def without_spread(test: str, first: Floats, second: Floats) -> Result | None:
    """The answer where the differences are all alike, up to rounding; otherwise None."""
    differences, rounding = first - second, _rounding(first, second)
    if np.abs(differences).max() <= rounding:
        return identical(test, len(first))
    if np.ptp(differences) <= rounding:
        return constant_difference(test, float(differences.mean()), len(first))
    return None


def _too_few(n: int, least: int) -> str:
    return f"Too few pairs to test: {n}, where at least {least} are needed."


def _rounding(first: Floats, second: Floats) -> float:
    return _ROUNDING * float(np.median(np.maximum(np.abs(first), np.abs(second))))


def _t_test(test: str, first: Floats, second: Floats, level: float) -> Result:
    differences, n = first - second, len(first)
    if n < 2:
        return too_few_pairs(test, differences, 2)
    if answer := without_spread(test, first, second):
        return answer
    standard_error = float(differences.std(ddof=1)) / math.sqrt(n)
    return from_standard_error(test, float(differences.mean()), standard_error, n, level, n - 1)


def _rank_sum_cdf(ranks: Floats) -> Floats:
    """The distribution function of the sum of whole `ranks`, each kept on the toss of a coin."""
    chances = np.zeros(round(ranks.sum()) + 1)
    chances[0] = 1.0
    for rank in ranks:
        chances = (chances + np.roll(chances, round(rank))) / 2
    return np.cumsum(chances)


def _hodges_lehmann(ordered: Floats, level: float) -> tuple[float, float, float]:
    """The median of all pairwise means, and the interval that inverts the signed-rank test."""
    n = len(ordered)
    count = n * (n + 1) // 2
    middle = (_pair_mean(ordered, (count + 1) // 2) + _pair_mean(ordered, count // 2 + 1)) / 2
    if n <= _MOST_EXACT_PAIRS:
        cut = int(np.searchsorted(_rank_sum_cdf(np.arange(1.0, n + 1)), (1 - level) / 2, "right"))
    else:
        spread = math.sqrt(count * (2 * n + 1) / 12)
        cut = math.floor(count / 2 + 0.5 + special.ndtri((1 - level) / 2) * spread)
    if cut < 1:
        return middle, -math.inf, math.inf
    return middle, _pair_mean(ordered, cut), _pair_mean(ordered, count + 1 - cut)


def _pair_mean(ordered: Floats, k: int) -> float:
    """The k-th smallest of (x[i] + x[j]) / 2 for i <= j, in memory linear in the sample."""
    halves, n = ordered / 2, len(ordered)
    if n <= _MOST_EXACT_PAIRS:
        i, j = np.triu_indices(n)
        return float(np.partition(halves[i] + halves[j], k - 1)[k - 1])

    def partners(limit: float) -> NDArray[np.intp]:
        return np.searchsorted(halves, limit - halves, "right")

    low, high = float(ordered[0]), float(ordered[-1])
    while low < (middle := low / 2 + high / 2) < high:
        if np.maximum(partners(middle) - np.arange(n), 0).sum() >= k:
            high = middle
        else:
            low = middle
        if high - low <= _ROUNDING * float(ordered[3 * n // 4] - ordered[n // 4]):
            break
    # Snap to a mean that exists, so that a true zero comes out as zero.
    last = partners(high) - 1
    return float((halves + halves[last])[last >= 0].max())


def _holm(pairs: dict[tuple[str, str], Result]) -> dict[tuple[str, str], Result]:
    corrected, highest = dict(pairs), 0.0
    tested = [names for names, pair in pairs.items() if not math.isnan(pair.p_value)]
    for position, names in enumerate(sorted(tested, key=lambda names: pairs[names].p_value)):
        highest = max(highest, min(1.0, (len(pairs) - position) * pairs[names].p_value))
        corrected[names] = replace(pairs[names], p_value=highest)
    return corrected
