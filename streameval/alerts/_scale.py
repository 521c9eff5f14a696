# cython: cdivision=False, infer_types=True
"""Scales on which an estimate's sampling noise hardly depends on its value."""

import math

import cython

if not cython.compiled:
    from math import asin, exp, log, sin, sqrt

_INFINITY, _RIGHT_ANGLE = math.inf, math.pi / 2
_SMALLEST = 1e-100  # keeps the logarithm of a perfect score finite


class Scale:
    """The arcsine between two bounds, the logarithm away from one, or the value itself."""

    def __init__(self, lowest: float, highest: float) -> None:
        self.lowest = lowest
        self.highest = highest

    @property
    def kind(self) -> str:
        bounds = math.isfinite(self.lowest) + math.isfinite(self.highest)
        return ("linear", "log", "arcsine")[bounds]

    def forward(self, value: float, trials: float = _INFINITY) -> float:
        """Rises with `value`. A share of few `trials` is first drawn in from the bounds."""
        if self.highest == _INFINITY:
            if self.lowest == -_INFINITY:
                return value
            return log(max(value - self.lowest, _SMALLEST))
        if self.lowest == -_INFINITY:
            return -log(max(self.highest - value, _SMALLEST))
        share = (value - self.lowest) / (self.highest - self.lowest)
        share = (share + 0.375 / trials) / (1 + 0.75 / trials)
        return asin(sqrt(0.0 if share < 0 else 1.0 if share > 1 else share))

    def back(self, x: float, trials: float = _INFINITY) -> float:
        if self.highest == _INFINITY:
            return x if self.lowest == -_INFINITY else self.lowest + exp(min(x, 700.0))
        if self.lowest == -_INFINITY:
            return self.highest - exp(min(-x, 700.0))
        sine = sin(min(max(x, 0.0), _RIGHT_ANGLE))
        share: float = sine * sine * (1 + 0.75 / trials) - 0.375 / trials
        share = round(share, 14)  # so that nothing comes back as nothing
        return self.lowest + min(max(share, 0.0), 1.0) * (self.highest - self.lowest)


SHARE = Scale(0.0, 1.0)
