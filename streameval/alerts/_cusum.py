# cython: boundscheck=True, wraparound=True, cdivision=False
"""Evidence that a series has moved up, gathered step by step."""

from __future__ import annotations

import math
from typing import Any

import cython

if not cython.compiled:
    from math import log1p, sqrt

    from streameval.accumulators._interpreted import Index

# Each CUSUM is the best test for a shift of twice its k, in standard deviations.
_HALF_SHIFTS = [0.25, 0.45, 0.8, 1.6]
_FIRST_LARGE = 2

# At a threshold h a CUSUM errs several times less often than exp(-h). That slack goes to the large
# shifts; the small ones are held back, since an error in the reference's level looks like them.
_HEAD_STARTS = [0.0, 1.0, 2.8, 1.5]
_HANDICAP = 1.5
LOWEST_THRESHOLD = 5.0

_DISCOUNT = 0.8  # there are many ways for a few odd steps to fall close together


def threshold(risk: float) -> float:
    """The evidence that noise reaches with at most this chance a step."""
    return _HANDICAP - math.log(risk)


class Evidence:
    """For one Side: log-likelihood ratios for four sizes of shift, and how long each has grown."""

    def __init__(self, side: Any) -> None:
        self.channel, self.sign, self.margin, self.relative_margin = side
        self.sums = [0.0, 0.0, 0.0, 0.0]
        self.runs = [0, 0, 0, 0]
        self.strongest = 0.0
        self.run: Index = 0  # how many steps ago the strongest began

    def is_idle(self, z: float, tolerance: float, sharpness: float) -> bool:
        """Whether there is no evidence, and this step would add none."""
        return self.strongest == 0 and (z - tolerance) * sharpness <= _HALF_SHIFTS[0] / 2

    def add(
        self, z: float, tolerance: float, sharpness: float, freedom: float, surprise: float
    ) -> float:
        """Take a step in long-run deviations; shifts up to `tolerance` gather no evidence.

        A large shift is found within a few steps, where slow noise has not yet added up: for
        those, the deviation is smaller by the factor `sharpness`. No step counts for more than
        its `surprise`: minus the log of its chance, going by the series' own record.
        """
        furthest: float = sqrt(2 * surprise)
        index: Index
        self.strongest = 0.0
        for index in range(4):
            k: float = _HALF_SHIFTS[index]
            if index == _FIRST_LARGE:
                z, tolerance = z * sharpness, tolerance * sharpness
            excess: float = z - tolerance
            if excess > 1:  # read as Student's t: the noise is an estimate
                excess = min(sqrt(freedom * log1p(excess * excess / freedom)), furthest)
            slack: float = k - tolerance if tolerance < k / 2 else k / 2
            # Odd steps leave no slack, so a CUSUM with a head start takes less of their surprise.
            most: float = (surprise - _DISCOUNT) * (1 - _HEAD_STARTS[index] / 10)
            total: float = self.sums[index] + min(2 * k * (excess - slack), most)
            if total > 0:
                self.sums[index] = total
                self.runs[index] += 1
                if total + _HEAD_STARTS[index] > self.strongest:
                    self.strongest, self.run = total + _HEAD_STARTS[index], self.runs[index]
            else:
                self.sums[index] = 0.0
                self.runs[index] = 0
        return self.strongest

    def to_json(self) -> list[Any]:
        return [list(self.sums), list(self.runs), self.strongest, self.run]

    def restore(self, saved: list[Any]) -> None:
        sums, runs, self.strongest, self.run = saved
        for index in range(4):
            self.sums[index], self.runs[index] = sums[index], runs[index]
