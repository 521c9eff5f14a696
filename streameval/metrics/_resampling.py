"""Bounds and variance for any formula over a ROC curve's running counts."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from streameval.accumulators._bins import Bins
from streameval.accumulators._columns import Array
from streameval.metrics._curves import running

# Takes running true and false positives along the last axis, and reduces that axis.
CurveFormula: TypeAlias = Callable[[Array, Array], Any]
_DRAWS = 200
_NEAR = np.array(sorted({int(1.5**power) for power in range(40)}))
_EVEN = np.linspace(0, 1, 17)


def measure_curve(
    formula: CurveFormula, bins: Bins, pivot: Callable[[Array, Array], Any]
) -> tuple[float, float, float, float]:
    """The value, its least and most, and its variance. `pivot` finds the point that decides it."""
    tp, fp = running(bins.positive), running(bins.negative)
    value = float(formula(tp, fp))
    extremes = [value]
    if bins.mixed.any() and value == value:
        # The true curve crosses a mixed bin somewhere between its two outer corners.
        mixed = np.flatnonzero(bins.mixed[::-1])
        for tp_at, fp_at in ((mixed + 1, mixed), (mixed, mixed + 1)):
            corners = np.insert(tp, mixed + 1, tp[tp_at]), np.insert(fp, mixed + 1, fp[fp_at])
            extremes.append(float(formula(*corners)))
    slack = 1e-13 if min(extremes) < max(extremes) else 0.0
    variance = _bootstrap(formula, tp, fp, bins, int(pivot(tp, fp))) if value == value else value
    return value, max(min(extremes) - slack, 0.0), min(max(extremes) + slack, 1.0), variance


def _bootstrap(formula: CurveFormula, tp: Array, fp: Array, bins: Bins, pivot: int) -> float:
    """A Bayesian bootstrap of the state, with bins pooled the more the further from the pivot."""
    last = len(tp) - 1
    cuts = np.concatenate(
        [pivot - _NEAR, pivot + _NEAR, _EVEN * pivot, pivot + _EVEN * (last - pivot)]
    )
    cuts = np.unique(np.clip(cuts, 0, last).astype(np.int64))
    drawn = []
    for totals, typical, noise in zip((fp, tp), bins.typical, _noise(), strict=True):
        weights = np.diff(totals[cuts])
        # Wilson and Hilferty's cube turns normal noise into gamma draws of any shape.
        spread = np.sqrt(typical / np.maximum(weights, max(typical, 1e-300))) / 3
        factor = np.maximum(1 - spread * spread + spread * noise[:, : len(weights)], 0.01)
        drawn.append(running((weights * factor * factor * factor)[:, ::-1]))
    values = formula(drawn[1], drawn[0])
    # The best of many thresholds looks better than it is, by about twice what resampling adds.
    bias = 2 * max(values.mean() - formula(tp, fp), 0.0)
    return float(np.var(values, ddof=1) + bias * bias)


@cache
def _noise() -> Array:
    shape = 2, _DRAWS, 2 * (len(_NEAR) + len(_EVEN))
    noise = np.random.default_rng(0).standard_normal(shape)
    return np.asarray(
        (noise - noise.mean(axis=1, keepdims=True)) / noise.std(axis=1, keepdims=True)
    )
