"""Rules on the predictions, labelled or not: their distribution, and the share flagged."""

import math
from operator import attrgetter
from typing import Any

import numpy as np

from streameval.alerts._alarm import Alarm, Side
from streameval.alerts._distances import (
    counts_below,
    decile_edges,
    population_stability,
    quantile_cuts,
)
from streameval.alerts._finding import Finding, figure
from streameval.alerts._scale import SHARE
from streameval.monitor._alerting.rules.rule import Context, Rule
from streameval.monitor._alerting.rules.traffic import ShareRule
from streameval.monitor._alerting.sample import LazySample, Sample
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._cells.cell import Cell

_DEFAULT_PSI = 0.05
_FEWEST_PREDICTIONS = 30
_MOST_CLASSES = 20
_TAIL = 0.99
_TAIL_MARGIN = 1 / 3  # of a decile's: by default, the top 1% doubling


class ScoreDrift(Rule):
    """Watches the share of predictions in each part of the reference: its deciles, or its classes.

    Scores have three more channels: the top 1%, and the mean and spread of the decile's number,
    which add up a shift that is too small to see in any one decile.
    """

    name, title = "score_drift", "The predictions"
    by_slice = False
    needs_channels = watches_predictions = True
    relearns = True  # the old deciles may no longer resolve the new scores

    @classmethod
    def for_monitor(cls, context: Context) -> list[Rule]:
        return [] if context.layout.structure else [cls(context)]

    def sample(self, cell: Cell | None, bucket: DueBucket) -> Sample | None:
        return None if cell is None else predictions_of(cell)

    def sample_with(self, cell: Cell, value: Any) -> Sample:
        """The `value` is the cell's scores, in their bins."""
        return LazySample(cell.n_predictions, 0, value, cell, attrgetter("scores"))

    def weight(self, sample: Sample) -> float:
        return sample.n if sample.n >= _FEWEST_PREDICTIONS else 0.0

    def channels(self, reference: Sample) -> dict[str, Any]:
        if reference.accumulator is None:
            counted = reference.classes or {}
            commonest = sorted(counted, key=lambda label: (-counted[label], label))
            return {"classes": commonest[:_MOST_CLASSES], "all": len(counted) <= _MOST_CLASSES}
        bins = reference.accumulator.bins()
        edges = decile_edges(bins).tolist()
        tail = quantile_cuts(bins.negative, (_TAIL,)) or [len(bins.thresholds) - 1]
        channels: dict[str, Any] = {"edges": [*edges, float(bins.thresholds[tail[0]])]}
        shares = np.array(_counts(reference, channels)[:-1]) / reference.n
        location = _standardised(np.arange(len(shares), dtype=float), shares)
        spread = _standardised(location**2, shares)
        return channels | {"contrasts": [location.tolist(), spread.tolist()]}

    def values(self, sample: Sample, weight: float, channels: Any) -> list[float]:
        counts, n = _counts(sample, channels), sample.n
        values = [math.asin(math.sqrt((count + 0.375) / (n + 0.75))) for count in counts]
        for contrast in channels.get("contrasts", ()):
            # Halved, these have the variance of an arcsine share.
            values.append(sum(map(float.__mul__, contrast, counts)) / n / 2)
        return values

    def calibrate(self, reference: Sample, channels: Any) -> tuple[list[float], list[Side]]:
        parts = _parts(channels)
        psi = _DEFAULT_PSI if self.min_change is None else self.min_change
        margin = math.sqrt(psi) / 2  # a move of this much in one channel has about that PSI
        sides = [Side(part, 1, margin) for part in range(parts)]
        if "classes" in channels:
            return [0.25] * parts, sides + [Side(part, -1, margin) for part in range(parts - 1)]
        for sign in (1, -1):
            sides.append(Side(parts, sign, margin * _TAIL_MARGIN))
            sides += [Side(parts + 1, sign, margin), Side(parts + 2, sign, margin)]
        return [0.25] * (parts + 3), sides

    def finding(self, alarm: Alarm, side: Side, channels: Any) -> Finding:
        trials, parts = alarm.weight / alarm.steps, _parts(channels)
        usual = [SHARE.back(x, trials) for x in alarm.expected]
        now = [SHARE.back(x + y, trials) for x, y in zip(alarm.expected, alarm.excess, strict=True)]
        if channels.get("all"):  # the scale had drawn the share of other classes in from 0
            usual[-1] = 0.0
        psi = population_stability(*(alarm.weight * np.array(s[:parts]) for s in (usual, now)))
        if side.channel > parts:
            ways = (("moved down", "moved up"), ("bunched together", "spread out"))
            how = f"they {ways[side.channel - parts - 1][side.sign > 0]}"
        else:
            before, after = (figure(100 * s[side.channel], 2) for s in (usual, now))
            how = f"the share {_part_name(channels, side.channel)} went from {before}% to {after}%"
        words = f"drifted (PSI {figure(psi, 2)}; {how})"
        return Finding(alarm.since, 0.0, psi, words, unit="PSI")


class FlagRate(ShareRule):
    name, title = "flag_rate", "The flag rate"
    watches_predictions = True
    by_slice = False

    @classmethod
    def for_monitor(cls, context: Context) -> list[Rule]:
        return [] if context.layout.threshold is None else [cls(context)]

    def sample(self, cell: Cell | None, bucket: DueBucket) -> Sample | None:
        return None if cell is None else Sample(cell.n_predictions, cell.flagged)


RULES = (ScoreDrift, FlagRate)


def predictions_of(cell: Cell) -> Sample:
    if cell.scores is not None:
        return Sample(cell.n_predictions, 0, cell.scores)
    classes = {str(label): count for label, count in cell.classes.items()}
    return Sample(sum(classes.values()), 0, None, classes)


def _counts(sample: Sample, channels: dict[str, Any]) -> list[float]:
    """By class, then all other classes; or between the edges, then above the last, the tail's."""
    scores = sample.accumulator if sample.value is None else sample.value
    if scores is None:
        known = [float((sample.classes or {}).get(label, 0)) for label in channels["classes"]]
        return [*known, sample.n - sum(known)]
    *below, below_tail = counts_below(scores.bins(), channels["edges"]).tolist()
    total = float(sample.n)
    between = [high - low for low, high in zip([0.0, *below], [*below, total], strict=True)]
    return [*between, total - below_tail]


def _parts(channels: dict[str, Any]) -> int:
    return len(channels["classes"]) + 1 if "classes" in channels else len(channels["edges"])


def _part_name(channels: dict[str, Any], part: int) -> str:
    if "classes" in channels:
        known = channels["classes"]
        return f"of class {known[part]}" if part < len(known) else "of rare or new classes"
    *edges, tail = (figure(edge) for edge in channels["edges"])
    if part >= len(edges):
        return f"from {tail if part > len(edges) else edges[-1]} up"
    return f"between {edges[part - 1]} and {edges[part]}" if part else f"below {edges[0]}"


def _standardised(scores: Any, shares: Any) -> Any:
    """All zero where the reference does not vary: the shares' own channels see it start to."""
    centred = scores - shares @ scores
    deviation = math.sqrt(shares @ centred**2)
    return centred / deviation if deviation > 0.1 else np.zeros_like(centred)
