"""What is normal for a series: its level, its cycles and its noise.

The level stays within the reference's own margin of error, so a slow decline cannot drag it along.
Cycles and noise need more data than a reference holds, and go on learning from the calm steps that
follow it.
"""

import base64
import math
from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.alerts._season import DAY, WEEK, Floats, familiar_hours, fit_cycles

_ENOUGH_STEPS = 500
_ENOUGH_HOURS = 5 * WEEK
_GROWTH_BETWEEN_FITS = 1.25
_SHORT_RUN = 4
_STEPS_FOR_A_LEVEL = 120
_LEASH = 1.5  # standard errors by which those steps may correct the reference's level
_THIN = 5
_LAG = 24  # the newest steps may be the unnoticed start of a change
_LONGEST_CYCLIC_ALARM = 3 * DAY
_HOUR, _WEIGHT, _CALM, _VALUES = range(4)  # the columns of the history


@dataclass
class Normal:
    """One channel's fitted behaviour."""

    level: float
    offsets: list[float]  # by hour of the week; empty without a cycle
    variance: float  # long-run, from sampling, of a step of weight 1
    wobble: float  # long-run variance that a larger step does not average away
    sharpness: float  # the long-run deviation over that of a run of a few steps


class Baseline:
    """The history of channels that are observed together, and the fit to it."""

    def __init__(self, channels: int, season: str) -> None:
        self.channels = channels
        self.season = season
        self.normals: list[Normal] = []
        self.familiar: list[bool] = []
        self.weight_cap = math.inf
        self.reference_steps = 0
        self.fitted_steps = 0
        self.level_steps = 0  # those that the level rests on
        self._levels: list[float] | None = None  # what every hour expects, if there is no cycle
        self._sampling_variances: list[float] = []
        self._history: array[float] | None = array("d")  # None once there is no more to learn
        self._next_fit = 0
        self._alarms: list[list[int]] = []

    def expected(self, hour: int) -> list[float]:
        """Each channel's usual value. The list may be shared, so do not change it."""
        if self._levels is not None:
            return self._levels
        slot = hour % WEEK
        return [n.level + n.offsets[slot] if n.offsets else n.level for n in self.normals]

    def add_reference(self, hour: int, weight: float, values: list[float]) -> None:
        assert self._history is not None
        self._history.extend((hour, weight, True, *values))
        self.reference_steps += 1

    def close_reference(self, sampling_variances: list[float]) -> None:
        """Fit the reference, given each channel's variance from sampling alone at weight 1."""
        self._sampling_variances = sampling_variances
        self._fit()

    def add(self, hour: int, weight: float, values: list[float], alarm_since: int | None) -> None:
        history = self._history
        if history is None:
            return
        width = _VALUES + self.channels
        steps = len(history) // width
        if alarm_since is not None and (
            self.season == "none" or hour - alarm_since > _LONGEST_CYCLIC_ALARM
        ):
            return
        if steps > _ENOUGH_STEPS and self.season != "none" and history[-width] == hour:
            return  # short buckets: one an hour is enough to go on learning the cycles
        history.extend((hour, weight, alarm_since is None, *values))
        if steps + 1 >= self._next_fit and alarm_since is None:
            self._fit()

    def deviation(self, channel: int, weight: float) -> float:
        """The long-run standard deviation of a step."""
        normal = self.normals[channel]
        # In a step far smaller than usual, what looked like wobble may be clustered sampling.
        thinness = self.weight_cap / (_THIN * weight)
        wobble = normal.wobble * thinness if thinness > 1 else normal.wobble
        return math.sqrt(normal.variance / weight + wobble)

    def disown(self, steps: int) -> None:
        """The last steps turned out to be the start of an alarm."""
        if self._history is not None:
            rows = self._rows()
            rows[max(self.reference_steps, len(rows) - steps) :, _CALM] = False

    def review_alarm(self, first: int, last: int) -> None:
        """Learn from an alarm that has ended, between two hours, if it looks like a cycle.

        It does if it came a day or a week after another, or at a time never seen before.
        """
        if self._history is None or self.season == "none" or last - first > _LONGEST_CYCLIC_ALARM:
            return
        cyclic = [
            alarm
            for alarm in self._alarms
            if any(abs(first - alarm[0] - period) <= period // 7 for period in (DAY, WEEK))
        ]
        if cyclic or not all(self.familiar[hour % WEEK] for hour in (first, (first + last) // 2)):
            rows = self._rows()
            for start, end in (*cyclic, (first, last)):
                rows[(rows[:, _HOUR] >= start) & (rows[:, _HOUR] <= end), _CALM] = True
            self._fit(lag=0)
        self._alarms = [alarm for alarm in self._alarms if last - alarm[1] < 2 * WEEK]
        self._alarms.append([first, last])

    def shift(self, changes: list[float]) -> None:
        """Move each channel's level, keeping its cycles and noise."""
        for normal, change in zip(self.normals, changes, strict=True):
            normal.level += change
        self._set_normals(self.normals)
        if self._history is not None:
            rows = self._rows()
            rows[:, _VALUES:] += changes
            rows[rows[:, _CALM] == 0, _VALUES:] -= changes

    def _set_fitted_steps(self, steps: int) -> None:
        self.fitted_steps = steps
        self.level_steps = max(self.reference_steps, min(steps, _STEPS_FOR_A_LEVEL))

    def _set_normals(self, normals: list[Normal]) -> None:
        self.normals = normals
        cyclic = any(normal.offsets for normal in normals)
        self._levels = None if cyclic else [normal.level for normal in normals]

    def _rows(self) -> Floats:
        assert self._history is not None
        return np.frombuffer(self._history).reshape(-1, _VALUES + self.channels)

    def _fit(self, lag: int = _LAG) -> None:
        rows = self._rows()
        self._next_fit = math.ceil(len(rows) * _GROWTH_BETWEEN_FITS)
        rows = rows[: len(rows) - min(lag, (len(rows) - self.reference_steps) // 2)]
        rows = rows[rows[:, _CALM] > 0]
        hours = rows[:, _HOUR].astype(np.int64)
        # A step far larger than usual may show a wobble that the usual ones hide.
        self.weight_cap = 1.5 * float(rows[:, _WEIGHT].mean())
        weights = np.minimum(rows[:, _WEIGHT], self.weight_cap)
        self._set_fitted_steps(len(rows))
        self._set_normals(
            [
                self._fit_channel(hours, rows[:, _VALUES + channel], weights, variance)
                for channel, variance in enumerate(self._sampling_variances)
            ]
        )
        if not self.familiar or not all(self.familiar):
            self.familiar = familiar_hours(self.season, hours)
        cycles_known = self.season == "none" or hours[-1] - hours[0] >= _ENOUGH_HOURS
        if len(rows) >= _ENOUGH_STEPS and cycles_known:
            self._history = None

    def _fit_channel(self, hours: Any, values: Floats, weights: Floats, sampling: float) -> Normal:
        residuals = values - weights @ values / weights.sum()
        offsets: list[float] = []
        steps = len(values)
        explicable = weights @ residuals**2 > sampling * (steps + math.sqrt(2 * steps))
        if self.season != "none" and explicable:
            cycle, residuals = fit_cycles(self.season, hours, residuals, weights)
            if cycle.any():
                values = values - cycle[hours % WEEK]
                offsets = cycle.tolist()
        if steps >= 2 * self.reference_steps:
            residuals = _without_trend(residuals, weights)  # creep must not pass for noise
        wobble = max(0.0, float(weights @ residuals**2 - sampling * (steps - 1)) / weights.sum())
        precision = 1 / (sampling / weights + wobble)
        long, short = _variances_of_sums(residuals * np.sqrt(precision))
        level, later = (
            float(precision[:end] @ values[:end] / precision[:end].sum())
            for end in (self.reference_steps, self.level_steps)
        )
        leash = _LEASH * math.sqrt(long / precision[: self.reference_steps].sum())
        level += min(max(later - level, -leash), leash)
        return Normal(
            level, offsets, sampling * long, float(wobble) * long, math.sqrt(long / short)
        )

    def to_json(self) -> dict[str, Any]:
        packed = None if self._history is None else self._rows().astype("<f8").tobytes()
        return {
            "channels": self.channels,
            "season": self.season,
            "normals": [list(vars(normal).values()) for normal in self.normals],
            "unfamiliar": [hour for hour, known in enumerate(self.familiar) if not known],
            "weight_cap": self.weight_cap if self.normals else None,
            "reference_steps": self.reference_steps,
            "fitted_steps": self.fitted_steps,
            "sampling_variances": self._sampling_variances,
            "history": None if packed is None else base64.b64encode(packed).decode(),
            "next_fit": self._next_fit,
            "alarms": self._alarms,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Baseline":
        self = cls(saved["channels"], saved["season"])
        self._set_normals([Normal(*normal) for normal in saved["normals"]])
        if self.normals:
            unfamiliar = set(saved["unfamiliar"])
            self.familiar = [hour not in unfamiliar for hour in range(WEEK)]
            self.weight_cap = saved["weight_cap"]
        self.reference_steps = saved["reference_steps"]
        self._set_fitted_steps(saved["fitted_steps"])
        self._sampling_variances = saved["sampling_variances"]
        self._history = None
        if saved["history"] is not None:
            numbers = np.frombuffer(base64.b64decode(saved["history"]), "<f8")
            self._history = array("d", numbers.astype(float).tobytes())
        self._next_fit = saved["next_fit"]
        self._alarms = saved["alarms"]
        return self


def _without_trend(residuals: Floats, weights: Floats) -> Floats:
    time = np.arange(len(residuals), dtype=float)
    time -= weights @ time / weights.sum()
    slope = float((weights * time) @ residuals / (weights @ time**2))
    return residuals - slope * time


def _variances_of_sums(errors: Floats) -> tuple[float, float]:
    """The variance per step of a long, and of a short, sum of standardised errors.

    Both are 1 for independent errors. Each is the larger of an AR(1) estimate and overlapping
    batch means, which see slower movement.
    """
    steps = len(errors)
    squares = float(errors @ errors)
    if squares == 0:
        return 1.0, 1.0
    dispersion = max(1.0, squares / (steps - 1))
    rho = min(max(float(errors[1:] @ errors[:-1]) / squares + 1 / steps, 0.0), 0.9)

    def batch_means(size: int) -> float:
        sums = np.convolve(errors, np.ones(size), "valid")
        return float(sums @ sums) / len(sums) * steps / (size * (steps - size))

    long = max(dispersion * (1 + rho) / (1 - rho), batch_means(math.isqrt(steps)))
    overlap = sum((1 - lag / _SHORT_RUN) * rho**lag for lag in range(1, _SHORT_RUN))
    short = max(dispersion * (1 + 2 * overlap), batch_means(_SHORT_RUN))
    return long, min(short, long)
