"""Daily and weekly cycles, kept only where they predict days they were not fitted on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

DAY = 24
WEEK = 7 * DAY

# Time here is a count of local hours from a Monday midnight, so `hour % WEEK` is the hour of week.
_HOUR_OF_WEEK = np.arange(WEEK)
_HOUR_OF_DAY = _HOUR_OF_WEEK % DAY
_WEEKDAY = _HOUR_OF_WEEK // DAY
_WEEKEND = (_WEEKDAY >= 5).astype(np.int64)

# Each pattern maps the hour of week to a slot, and is fitted to what the ones before it left.
_WEEKLY = (_HOUR_OF_DAY, _WEEKEND, _WEEKDAY, _HOUR_OF_DAY + DAY * _WEEKEND, _HOUR_OF_WEEK)
PATTERNS = {"auto": _WEEKLY, "weekly": _WEEKLY, "daily": (_HOUR_OF_DAY,), "none": ()}

# The log-likelihood that a pattern must gain on held-out days when the user has not asked for it.
_GAIN_TO_FIND = 3.0


def fit_cycles(
    season: str, hours: NDArray[np.int64], residuals: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The offset of each hour of the week, and what each step leaves when its day is held out.

    Noise must be measured on the held-out residuals: they include the offsets' own error.
    """
    offsets = np.zeros(WEEK)
    held_out = residuals
    error = float(weights @ residuals**2)
    needed = _GAIN_TO_FIND if season == "auto" else 0.0
    shrinkage = np.exp(-2 * needed / len(hours))
    hour_of_week = hours % WEEK
    day = np.concatenate(([0], np.cumsum(np.diff(hours // DAY) != 0)))
    for pattern in PATTERNS[season]:
        slot = pattern[hour_of_week]
        slot_and_day = day * (int(pattern[-1]) + 1) + slot
        weighted = weights * residuals
        total, weight = np.bincount(slot, weighted, WEEK), np.bincount(slot, weights, WEEK)
        other_total = total[slot] - np.bincount(slot_and_day, weighted)[slot_and_day]
        other_weight = weight[slot] - np.bincount(slot_and_day, weights)[slot_and_day]
        candidate = held_out - _ratio(other_total, other_weight)
        candidate_error = float(weights @ candidate**2)
        if candidate_error < error * shrinkage:
            means = _ratio(total, weight)
            offsets += means[pattern]
            residuals = residuals - means[slot]
            held_out, error = candidate, candidate_error
    return offsets, held_out


def familiar_hours(season: str, hours: NDArray[np.int64]) -> bytes:
    """For each hour of the week, whether its time of day and its kind of day have been seen."""
    familiar = np.ones(WEEK, dtype=bool)
    for pattern in PATTERNS[season][:2]:
        familiar &= np.bincount(pattern[hours % WEEK], minlength=DAY)[pattern] > 0
    return familiar.tobytes()


def _ratio(totals: NDArray[Any], weights: NDArray[Any]) -> Floats:
    ratios = np.zeros(len(totals))
    np.divide(totals, weights, out=ratios, where=weights > 1e-9)
    return ratios
