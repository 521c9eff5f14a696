"""ROC, PR and calibration curves of a monitor, with few enough points to send and draw."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from streameval.accumulators._bins import Bins
from streameval.accumulators._classes import in_order
from streameval.accumulators._columns import Array
from streameval.metrics._curves import pr_curve, roc_curve
from streameval.metrics._intervals import wilson
from streameval.metrics._uncertainty import z_for
from streameval.monitor._adapters import reader_of
from streameval.views._series.json_values import Json, listed

if TYPE_CHECKING:
    from streameval.monitor import Monitor
    from streameval.monitor._adapters import Cell, Layout, Names

POINTS = 200
_CALIBRATION_GROUPS = 10


def curves_data(
    monitor: Monitor,
    *,
    since: Any = None,
    until: Any = None,
    model: Names = None,
    by: Names = None,
    slice: Names = None,
    points: int = POINTS,
) -> list[Json]:
    """The curves of each series, or of each of its classes. By default, of all traffic."""
    if isinstance(points, bool) or not isinstance(points, int) or points < 4:
        raise ValueError(f"points={points!r} is too few for a curve. Give a whole number from 4.")
    reader = reader_of(monitor)
    buckets = reader.buckets_between(since, until)
    by = "" if by is None and slice is None else by
    return [
        {
            "start": reader.settings.buckets.show(buckets[0].start),
            "end": reader.settings.buckets.show(buckets[-1].end),
            **series._asdict(),
            "class": label,
            "n": cell.n,
            **curves_of(bins, points),
        }
        for series, cell in reader.cells(buckets, model=model, by=by, slice=slice).items()
        for label, bins in scores_by_class(reader.layout, cell).items()
    ]


def part_of_kind(layout: Layout, cell: Cell, kind: str) -> Any:
    """The cell's first accumulator of a kind that has events, or None."""
    parts = (
        layout.state_of(cell, spec) for specs in layout.specs for spec in specs if spec.kind == kind
    )
    return next((part for part in parts if part.n), None)


def scores_by_class(layout: Layout, cell: Cell) -> dict[Any, Bins]:
    """The labelled scores: under None if binary, else each class's against the rest."""
    if (histogram := layout.histogram(cell)) is not None:
        return {None: histogram.bins()} if histogram.n else {}
    if (scores := part_of_kind(layout, cell, "class_scores")) is None:
        return {}
    return {label: scores.by_class[label].bins() for label in in_order(scores.by_class)}


def curves_of(bins: Bins, points: int = POINTS, unit: float = 1.0) -> Json:
    """Thresholds fall along ROC and rise along PR. The point that flags nothing has None."""
    fpr, tpr, thresholds = roc_curve(bins)
    precision = pr_curve(bins).precision[::-1]
    kept = landmarks([fpr, tpr, log_scale(fpr), precision], points)
    rising = kept[::-1]
    return {
        "roc": {
            "fpr": listed(fpr[kept]),
            "tpr": listed(tpr[kept]),
            "thresholds": listed(thresholds[kept]),
        },
        "pr": {
            "precision": listed(precision[rising]),
            "recall": listed(tpr[rising]),
            "thresholds": listed(thresholds[rising]),
        },
        "calibration": _calibration(bins, unit) if are_probabilities(bins) else None,
    }


def gains_of(bins: Bins, points: int = POINTS // 2) -> Json:
    """From the highest score down: the share of events flagged, and of positives among them."""
    found = np.cumsum(bins.positive[::-1])
    flagged = found + np.cumsum(bins.negative[::-1])
    share, gain = flagged / flagged[-1], found / found[-1]
    kept = landmarks([share, gain], points)
    return {"share": share[kept], "gain": gain[kept], "thresholds": bins.thresholds[::-1][kept]}


def log_scale(rates: Array) -> Array:
    """Where rates lie on a logarithmic axis of length 1."""
    least = rates[rates > 0].min(initial=0.1)
    return np.asarray(np.log(np.maximum(rates, least)) / np.log(least))


def landmarks(axes: list[Array], most: int) -> Array:
    """The indices of points that are evenly spread along a curve, on all its axes at once."""
    size = len(axes[0])
    if size <= most:
        return np.arange(size)
    strides = np.nansum(np.abs(np.diff(axes, axis=1)), axis=0)
    travelled = np.append(0.0, np.cumsum(strides))
    after = np.searchsorted(travelled, np.linspace(0, travelled[-1], most // 2)[1:-1])
    # Both ends of a long stride are kept, so that corners stay corners.
    return np.unique(np.concatenate([[0, size - 1], after, np.maximum(after - 1, 0)]))


def are_probabilities(bins: Bins) -> bool:
    return bool(len(bins) and bins.thresholds[0] >= 0 and bins.ceilings[-1] <= 1)


def _calibration(bins: Bins, unit: float) -> Json:
    """Even groups, closed on the right. A mixed bin counts whole, at its middle."""
    scores = (bins.thresholds + bins.ceilings) / 2
    groups = np.searchsorted(np.linspace(0, 1, _CALIBRATION_GROUPS + 1)[1:-1], scores)
    weights = bins.negative + bins.positive
    squares = bins.negative * bins.typical[0] + bins.positive * bins.typical[1]
    sums = [np.bincount(groups, of) for of in (weights, bins.positive, weights * scores, squares)]
    return calibration_points(sums[0], sums[1], sums[2], sums[3], unit)


def calibration_points(
    weights: Array, positives: Array, scores: Array, squares: Array, unit: float
) -> Json:
    """From each group's sums of weights, weighted outcomes and scores, and squared weights."""
    used = weights > 0
    weights, rates = weights[used], positives[used] / weights[used]
    trials = weights / squares[used] * weights
    intervals = [wilson(rate, n, z_for(0.95)) for rate, n in zip(rates, trials, strict=True)]
    return {
        "score": listed(scores[used] / weights),
        "rate": listed(rates),
        "low": listed(low for low, _ in intervals),
        "high": listed(high for _, high in intervals),
        "weight": listed(weights * unit),
    }
