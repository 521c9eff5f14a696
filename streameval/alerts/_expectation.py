# cython: boundscheck=True, wraparound=True, cdivision=False
"""What the latest fit expects of a series, in the form that judging a step needs."""

from __future__ import annotations

import math
from array import array
from typing import Any

import cython

from streameval.alerts._season import WEEK
from streameval.alerts._tails import FAR, Tails

if not cython.compiled:
    from math import sqrt

    from streameval.accumulators._interpreted import Doubles, Index, Int64, plain

THIN = 5  # a step is thin if its weight is below `weight_cap / THIN`
_FAR, _THIN, _WEEK = FAR, THIN, WEEK  # here, C numbers
_LEVEL, _VARIANCE, _WOBBLE, _SHARPNESS, _FIELDS = range(5)  # of each channel in `_fits`


class Expectation:
    """The compiled part of `Baseline`, which fits it."""

    normals: list[Any]

    def __init__(self, channels: Index) -> None:
        self.channels = channels
        self.familiar = b""  # for each hour of the week, whether the like has been seen
        self.tails = Tails()
        self.weight_cap = math.inf
        self.fitted_steps: Int64 = 0
        self.level_steps: Int64 = 0  # those that the level rests on
        self.is_learning = True  # later steps can still change the fit
        self.set_normals([])

    def set_normals(self, normals: list[Any]) -> None:
        """Take a `Normal` for each channel. Call it again after changing one."""
        fits = [x for n in normals for x in (n.level, n.variance, n.wobble, n.sharpness)]
        self._fits: Doubles = plain(array("d", fits or [0.0]))
        self._offsets: list[Any] = [normal.offsets for normal in normals]
        self.normals = normals

    def usual(self, channel: Index, hour: Int64) -> float:
        level: float = self._fits[_FIELDS * channel + _LEVEL]
        offsets: list[float] = self._offsets[channel]
        if not offsets:
            return level
        offset: float = offsets[hour % _WEEK]
        return level + offset

    def expected(self, hour: Int64) -> list[float]:
        """Each channel's usual value."""
        return [self.usual(channel, hour) for channel in range(self.channels)]

    def deviation(self, channel: Index, weight: float) -> float:
        """The long-run standard deviation of a step."""
        wobble: float = self._fits[_FIELDS * channel + _WOBBLE]
        # In a step far smaller than usual, what looked like wobble may be clustered sampling.
        wobble *= max(self.weight_cap / (_THIN * weight), 1.0)
        return sqrt(self._fits[_FIELDS * channel + _VARIANCE] / weight + wobble)

    def sharpness(self, channel: Index) -> float:
        sharpness: float = self._fits[_FIELDS * channel + _SHARPNESS]
        return sharpness

    def record(self, weight: float, excess: Any) -> int:
        """Count in the tails a step that turned out to be no lasting change."""
        channel: Index
        self.tails.steps += 1
        for channel in range(self.channels):
            moved: float = excess[channel]
            z: float = moved * self.sharpness(channel) / self.deviation(channel, weight)
            if abs(z) >= _FAR:
                self.tails.add(channel, z)
        return 0
