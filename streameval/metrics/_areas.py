"""The areas under the ROC and PR curves, each in a pass or two over the bins."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from streameval.accumulators._many_scores import ManyBins
from streameval.accumulators._ranks import Ranks

if not cython.compiled:
    from math import log1p

    from streameval.accumulators._interpreted import DoubleColumn, Doubles, Index, plain
    from streameval.metrics._intervals import logit_interval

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
    """The value, its least and most, and DeLong's variance."""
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
    return roc_auc_in(
        negative, positive, scores, 0, len(scores),
        negatives, positives, negative_share, positive_share,
    )  # fmt: skip


def measure_average_precision(bins: Any) -> Any:
    """The value, its least and most, and its variance by the jackknife."""
    positives: float = total(bins.positive, bins.weighted)
    if not positives:
        return _NAN, _NAN, _NAN, _NAN
    return average_precision_in(
        plain(bins.negative), plain(bins.positive), plain(bins.scores), 0, len(bins.scores),
        positives, bins.typical[0], bins.typical[1],
    )  # fmt: skip


def of_many(many: ManyBins, is_roc: bool) -> Any:
    """Each group's ROC AUC, or else its average precision."""
    return [measure_group(many, group, is_roc)[0] for group in range(many.groups)]


def estimates_of_many(many: ManyBins, is_roc: bool, name: Any, z: float) -> Any:
    """For each group, what `Metric._estimates` gives for ROC AUC or for average precision."""
    measures: Doubles = plain(np.empty(4 * many.groups))
    group: Index
    at: Index
    with cython.nogil:
        for group in range(many.groups):
            at = 4 * group
            measures[at], measures[at + 1], measures[at + 2], measures[at + 3] = measure_group(
                many, group, is_roc
            )
    found = []
    value: float
    least: float
    most: float
    low: float
    high: float
    trials: float
    for group in range(many.groups):
        at = 4 * group
        value, least, most = measures[at], measures[at + 1], measures[at + 2]
        low = high = _NAN
        if value == value:
            trials = many.sizes[2 * group + 1]
            if is_roc:
                trials = min(trials, many.sizes[2 * group])
            low, high = logit_interval(value, measures[at + 3], trials, z)
            low, high = min(low, value), max(high, value)
        bound: float = max(most - value, value - least) if least < most else 0.0
        found.append(((name, None, value, low, high, bound),))
    return found


def measure_group(many: ManyBins, group: Index, is_roc: bool) -> tuple[float, float, float, float]:
    negatives: float = many.sizes[2 * group]
    positives: float = many.sizes[2 * group + 1]
    start: Index = many.bounds[group]
    stop: Index = many.bounds[group + 1]
    if not positives or (is_roc and not negatives):
        return _NAN, _NAN, _NAN, _NAN
    if is_roc:
        return roc_auc_in(
            many.negative, many.positive, many.scores, start, stop,
            negatives, positives, 1.0 / negatives, 1.0 / positives,
        )  # fmt: skip
    return average_precision_in(
        many.negative, many.positive, many.scores, start, stop, positives, 1.0, 1.0
    )


def roc_auc_in(
    negative: DoubleColumn,
    positive: DoubleColumn,
    scores: DoubleColumn,
    start: Index,
    stop: Index,
    negatives: float,
    positives: float,
    negative_share: float,
    positive_share: float,
) -> tuple[float, float, float, float]:
    """The pairs within a mixed bin count half, and could count anything from none to all.

    A side's share is the part of its weight that a typical event has.
    """
    below: float = 0.0
    wins: float = 0.0
    unsure: float = 0.0
    at: Index
    for at in range(start, stop):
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
    for at in range(start, stop):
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


def average_precision_in(
    negative: DoubleColumn,
    positive: DoubleColumn,
    scores: DoubleColumn,
    start: Index,
    stop: Index,
    positives: float,
    negative_step: float,
    step: float,
) -> tuple[float, float, float, float]:
    """A mixed bin does best with its positives tied on top, and worst with them strung out below.

    The steps are the weights of a typical negative and positive.
    """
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
    for at in range(stop - 1, start - 1, -1):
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
    for at in range(stop - 1, start - 1, -1):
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
