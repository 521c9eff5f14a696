"""The areas under the ROC and PR curves, each in a pass or two over the bins."""

from __future__ import annotations

from typing import Any

import cython

from streameval.accumulators._ranks import Ranks

if not cython.compiled:
    from math import log1p

    from streameval.accumulators._interpreted import DoubleColumn, Index, plain

_NAN = float("nan")


def roc_auc(scores: Any) -> Any:
    ranks: Ranks
    if isinstance(scores, Ranks):
        ranks = scores
        if not ranks.totals.is_weighted():
            pairs: float = ranks.totals.weight(0) * ranks.totals.weight(1)
            return ranks.doubled_wins() / (2.0 * pairs) if pairs else _NAN
    return measure_roc_auc(scores.bins())[0]


def average_precision(scores: Any) -> Any:
    ranks: Ranks
    if isinstance(scores, Ranks):
        ranks = scores
        if not ranks.totals.is_weighted():
            return ranks.mean_precision() if ranks.totals.weight(1) else _NAN
    return measure_average_precision(scores.bins())[0]


def total(column: Any, weighted: Any) -> float:
    """Whole counts add up exactly in any order, and a few of them sooner here than in numpy."""
    if weighted or len(column) > 256:
        return float(column.sum())
    counts: DoubleColumn = plain(column)
    found: float = 0.0
    at: Index
    for at in range(len(counts)):
        found += counts[at]
    return found


def measure_roc_auc(bins: Any) -> Any:
    """The value, its least and most, and DeLong's variance.

    The pairs within a mixed bin count half, and could count anything from none to all.
    """
    negatives: float = total(bins.negative, bins.weighted)
    positives: float = total(bins.positive, bins.weighted)
    if not (negatives and positives):
        return _NAN, _NAN, _NAN, _NAN
    negative_share: float = bins.typical[0] / negatives
    positive_share: float = bins.typical[1] / positives
    # Whole counts give an exact numerator. Weights are scaled, to keep products in range.
    negative: DoubleColumn = plain(bins.negative / negatives if bins.weighted else bins.negative)
    positive: DoubleColumn = plain(bins.positive / positives if bins.weighted else bins.positive)
    if bins.weighted:
        negatives = positives = 1.0
    scores: DoubleColumn = plain(bins.scores)
    below: float = 0.0
    wins: float = 0.0
    unsure: float = 0.0
    at: Index
    for at in range(len(scores)):
        wins += positive[at] * (2.0 * below + negative[at])
        unsure += positive[at] * negative[at] * (scores[at] != scores[at])
        below += negative[at]
    value: float = min(wins / (2.0 * negatives * positives), 1.0)
    slack: float = unsure / (2.0 * negatives * positives) + 1e-14 if unsure else 0.0

    above: float = positives
    below = 0.0
    of_positives: float = 0.0
    of_negatives: float = 0.0
    gap: float
    for at in range(len(scores)):
        gap = below + 0.5 * negative[at] - value * negatives
        of_positives += positive[at] * gap * gap
        gap = above - 0.5 * positive[at] - value * positives
        of_negatives += negative[at] * gap * gap
        below += negative[at]
        above -= positive[at]
    variance: float = _NAN
    if negative_share < 1.0 and positive_share < 1.0:
        variance = (
            of_positives / negatives * positive_share / (1.0 - positive_share)
            + of_negatives / positives * negative_share / (1.0 - negative_share)
        ) / (negatives * positives)
    return value, max(value - slack, 0.0), min(value + slack, 1.0), variance


def precision_in(
    hits: float, flagged: float, positive: float, negative: float, step: float, mixed: Index
) -> float:
    """The mean precision of a bin's positives: tied, or spread evenly among its negatives."""
    if mixed:
        step = min(step, positive)
        return (2.0 * hits + positive + step) / (2.0 * flagged + positive + negative + step)
    return (hits + positive) / (flagged + positive + negative)


def measure_average_precision(bins: Any) -> Any:
    """The value, its least and most, and its variance by the jackknife.

    A mixed bin does best with its positives tied on top, and worst with them strung out below.
    """
    negative: DoubleColumn = plain(bins.negative)
    positive: DoubleColumn = plain(bins.positive)
    scores: DoubleColumn = plain(bins.scores)
    negative_step: float = bins.typical[0]
    step: float = bins.typical[1]
    positives: float = total(bins.positive, bins.weighted)
    if not positives:
        return _NAN, _NAN, _NAN, _NAN
    hits: float = 0.0
    misses: float = 0.0
    value: float = 0.0
    lower: float = 0.0
    higher: float = 0.0
    # How much one more positive, or negative, on top would move the positives not yet passed.
    lift: float = 0.0
    drag: float = 0.0
    precision: float
    share: float
    size: float
    best: float
    worst: float
    growth: float
    at: Index
    for at in range(len(scores) - 1, -1, -1):
        if positive[at]:
            share = positive[at] / positives
            precision = precision_in(
                hits, hits + misses, positive[at], negative[at], step, scores[at] != scores[at]
            )
            value += share * precision
            size = hits + misses + negative[at]
            if scores[at] != scores[at] and size:
                best = (hits + positive[at]) / (hits + misses + positive[at])
                growth = min(max(positive[at] / size, 1e-300), 1e300)
                worst = 1.0 - (misses + negative[at]) / size * (log1p(growth) / growth)
                higher += share * max(best - precision, 0.0)
                lower += share * max(precision - worst, 0.0)
            size = max(size + positive[at] - step, 0.5 * (size + positive[at]), 1e-200)
            lift += share * (1.0 - precision) / size
            drag += share * precision / size
            hits += positive[at]
        misses += negative[at]
    value = min(value, 1.0)

    hits = misses = 0.0
    variance: float = 0.0
    gap: float
    for at in range(len(scores) - 1, -1, -1):
        variance += negative[at] * drag * negative_step * drag
        if positive[at]:
            share = positive[at] / positives
            precision = precision_in(
                hits, hits + misses, positive[at], negative[at], step, scores[at] != scores[at]
            )
            size = hits + misses + negative[at] + positive[at]
            size = max(size - step, 0.5 * size, 1e-200)
            gap = (
                precision
                - value
                + positives * lift
                - min(step, positive[at]) * (1.0 - precision) / size
            )
            variance += share * gap * gap * step / positives
            lift -= share * (1.0 - precision) / size
            drag -= share * precision / size
            hits += positive[at]
        misses += negative[at]
    variance = variance / (1.0 - step / positives) if step < positives else _NAN
    if not (lower or higher):
        return value, value, value, variance
    return value, max(value - lower - 1e-13, 0.0), min(value + higher + 1e-13, 1.0), variance
