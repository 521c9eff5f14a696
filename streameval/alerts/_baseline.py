"""What is normal for a series: its level, its cycles, its noise and its odd steps.

The level stays within the reference's own margin of error, so a slow decline cannot drag it along.
Cycles and noise need more data than a reference holds, and go on learning from the calm steps that
follow it. The record of odd steps grows for as long as the series lasts.
"""

import base64
import math
import statistics
from array import array
from functools import lru_cache
from operator import add
from typing import Any

import numpy as np

from streameval.alerts._expectation import THIN, Expectation
from streameval.alerts._normal import Normal, fit_normal
from streameval.alerts._season import DAY, WEEK, Floats, familiar_hours, fit_cycles
from streameval.alerts._tails import FAR

STEPS_IN_DOUBT = 5  # a far step joins the tails once this many have followed with no alarm
_ENOUGH_STEPS = 500
_ENOUGH_HOURS = 5 * WEEK
_GROWTH_BETWEEN_FITS = 1.25
_STEPS_FOR_A_LEVEL = 120
_LAG = 24  # the newest steps may be the unnoticed start of a change
_LONGEST_KEPT_ALARM = 6 * DAY
_FAINT = 2.5  # deviations
_UNEXPLAINED = 0.3  # the share of an alarm's squares that a cycle may leave
_HOUR, _WEIGHT, _CALM, _VALUES = range(4)  # the columns of the history
_SUSPECT = -1  # in place of calm: a step that counts in the tails, and not in the fit


class Baseline(Expectation):
    """The history of channels that are observed together, and the fit to it."""

    def __init__(self, channels: int, season: str) -> None:
        super().__init__(channels)
        self.season = season
        self.reference_steps = 0
        self._sampling_variances: list[float] = []
        self._history: array[float] | None = array("d")  # None once there is no more to learn
        self._next_fit = 0
        self._alarms: list[list[int]] = []
        self._odd_rows: list[list[float]] = []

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
            self.season == "none" or hour - alarm_since > _LONGEST_KEPT_ALARM
        ):
            return
        if steps > _ENOUGH_STEPS and self.season != "none" and history[-width] == hour:
            return  # short buckets: one an hour is enough to go on learning the cycles
        history.extend((hour, weight, alarm_since is None, *values))
        if steps + 1 >= self._next_fit and alarm_since is None:
            self._fit()

    def learnt_values(self) -> list[float]:
        """The first channel's history less its cycles; empty once there is no more to learn."""
        rows = [] if self._history is None else self._rows().tolist()
        level = self.normals[0].level
        return [row[_VALUES] - self.usual(0, int(row[_HOUR])) + level for row in rows]

    def disown(self, steps: int, suspects: int) -> None:
        """The last steps turned out to be the start of an alarm, and more of them may have been."""
        if self._history is not None:
            rows = self._rows()
            for count, mark in ((suspects, _SUSPECT), (steps, False)):
                rows[max(self.reference_steps, len(rows) - count) :, _CALM] = mark
            if suspects > STEPS_IN_DOUBT:  # the level and the noise may have learnt from them
                self._fit()

    def record_odd(self, hour: int, weight: float, excess: list[float]) -> None:
        """The same for a step of a passing alarm, which the history does not count as calm."""
        self.record(weight, excess)
        if self._history is not None:
            self._odd_rows.append([hour, weight, False, *map(add, self.expected(hour), excess)])

    def review_alarm(self, first: int, last: int, channel: int, longest: int) -> bool:
        """Learn from an alarm that has ended, between two hours, if it is part of a cycle.

        It may be if it came a day or a week after another, or at a time never seen before.
        """
        if self._history is None or self.season == "none" or last - first > longest:
            return False
        cyclic = [
            alarm
            for alarm in self._alarms
            if any(abs(first - alarm[0] - period) <= period // 7 for period in (DAY, WEEK))
        ]
        is_new = not all(self.familiar[hour % WEEK] for hour in (first, (first + last) // 2))
        self._alarms = [alarm for alarm in self._alarms if last - alarm[1] < 2 * WEEK]
        self._alarms.append([first, last])
        if not (cyclic or is_new) or not self._learn_cycle([*cyclic, [first, last]], channel):
            return False
        self._fit(lag=0)
        return True

    def _learn_cycle(self, spans: list[list[int]], channel: int) -> bool:
        """Count these hours as calm, if they are faint or other days predict them.

        Otherwise they were an incident, which would pass for noise and hide the next one.
        """
        rows = self._rows()
        hours, calm = rows[:, _HOUR], rows[:, _CALM] > 0
        tried = ~calm & np.any([(hours >= start) & (hours <= end) for start, end in spans], axis=0)
        if not tried.any():
            return False
        if np.mean(self._distances(rows[tried])[:, channel] ** 2) > _FAINT**2:
            both = rows[calm | tried]
            values, weights = both[:, _VALUES + channel], both[:, _WEIGHT]
            centred = values - weights @ values / weights.sum()
            _, left = fit_cycles(self.season, both[:, _HOUR].astype(np.int64), centred, weights)
            inside = tried[calm | tried]
            before, after = (np.mean((x[inside] - x[~inside].mean()) ** 2) for x in (centred, left))
            if after > _UNEXPLAINED * before:
                return False
        rows[tried, _CALM] = True
        self._odd_rows = [row for row in self._odd_rows if row[_HOUR] not in hours[tried]]
        return True

    def shift(self, changes: list[float]) -> None:
        """Move each channel's level, keeping its cycles and noise."""
        for normal, change in zip(self.normals, changes, strict=True):
            normal.level += change
        self.set_normals(self.normals)
        if self._history is not None:
            rows = self._rows()
            rows[:, _VALUES:] += changes
            rows[rows[:, _CALM] == 0, _VALUES:] -= changes
            for row in self._odd_rows:
                row[_VALUES:] = map(add, row[_VALUES:], changes)

    def _set_fitted_steps(self, steps: int) -> None:
        self.fitted_steps = steps
        self.level_steps = max(self.reference_steps, min(steps, _STEPS_FOR_A_LEVEL))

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
        steps = self.reference_steps, self.level_steps
        normals = [
            fit_normal(self.season, hours, values, weights, variance, *steps)
            for values, variance in zip(rows.T[_VALUES:], self._sampling_variances, strict=True)
        ]
        if len(set(self._sampling_variances)) == 1 < self.channels:
            # Shares of one whole wobble alike, even one so rare that it has yet to show it.
            usual = statistics.median(normal.wobble for normal in normals)
            for normal in normals:
                normal.wobble = max(normal.wobble, usual)
        self.set_normals(normals)
        self._record_tails()
        if not self.familiar or not all(self.familiar):
            self.familiar = familiar_hours(self.season, hours)
        cycles_known = self.season == "none" or hours[-1] - hours[0] >= _ENOUGH_HOURS
        if len(rows) >= _ENOUGH_STEPS and cycles_known:
            self._history, self._odd_rows, self.is_learning = None, [], False

    def _record_tails(self) -> None:
        """Measure again, from the present fit, how far out each calm or odd step lay."""
        rows = self._rows()
        rows = rows[: max(self.reference_steps, len(rows) - STEPS_IN_DOUBT)]
        rows = np.vstack([rows[rows[:, _CALM] != 0], *self._odd_rows])
        self.tails.restart(len(rows))
        distances = self._distances(rows)
        for row, channel in np.argwhere(np.abs(distances) >= FAR).tolist():
            self.tails.add(channel, float(distances[row, channel]))

    def _distances(self, rows: Floats) -> Floats:
        """By row and channel, how far from normal it lies, in the deviations of a short run."""
        slots = rows[:, _HOUR].astype(np.int64) % WEEK
        weights = np.minimum(rows[:, _WEIGHT], self.weight_cap)
        thinness = np.maximum(self.weight_cap / (THIN * weights), 1)
        distances = rows[:, _VALUES:].copy()
        for column, normal in zip(distances.T, self.normals, strict=True):
            column -= normal.level + (np.array(normal.offsets)[slots] if normal.offsets else 0)
            column *= normal.sharpness / np.sqrt(
                normal.variance / weights + normal.wobble * thinness
            )
        return distances

    def to_json(self) -> dict[str, Any]:
        packed = None if self._history is None else self._rows().astype("<f8").tobytes()
        return {
            "channels": self.channels,
            "season": self.season,
            "normals": [list(vars(normal).values()) for normal in self.normals],
            "unfamiliar": _unfamiliar(self.familiar),
            "weight_cap": self.weight_cap if self.normals else None,
            "reference_steps": self.reference_steps,
            "fitted_steps": self.fitted_steps,
            "sampling_variances": self._sampling_variances,
            "history": None if packed is None else base64.b64encode(packed).decode(),
            "next_fit": self._next_fit,
            "alarms": self._alarms,
            "tails": self.tails.to_json(),
            "odd_rows": self._odd_rows,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Baseline":
        self = cls(saved["channels"], saved["season"])
        self.set_normals([Normal(*normal) for normal in saved["normals"]])
        if self.normals:
            unfamiliar = set(saved["unfamiliar"])
            self.familiar = bytes(hour not in unfamiliar for hour in range(WEEK))
            self.weight_cap = saved["weight_cap"]
        self.reference_steps = saved["reference_steps"]
        self._set_fitted_steps(saved["fitted_steps"])
        self._sampling_variances = saved["sampling_variances"]
        self._history, self.is_learning = None, saved["history"] is not None
        if self.is_learning:
            numbers = np.frombuffer(base64.b64decode(saved["history"]), "<f8")
            self._history = array("d", numbers.astype(float).tobytes())
        self._next_fit = saved["next_fit"]
        self._alarms = saved["alarms"]
        if "tails" in saved:
            self.tails.restore(saved["tails"])
            self._odd_rows = saved["odd_rows"]
        elif self.normals and self._history is not None:  # format 1
            self._record_tails()
        else:
            self.tails.steps = self.fitted_steps
        return self


@lru_cache(maxsize=256)  # most series have seen the same hours
def _unfamiliar(familiar: bytes) -> tuple[int, ...]:
    return tuple(hour for hour, known in enumerate(familiar) if not known)
