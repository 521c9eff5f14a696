# cython: boundscheck=True, wraparound=True, cdivision=False
"""How often a series has had steps far from its normal level, with nothing lasting behind them."""

from __future__ import annotations

import math
from typing import Any

import cython

if not cython.compiled:
    from math import log, pow

    from streameval.accumulators._interpreted import Index, Int64

FAR = _FAR = 2.0  # deviations from which a step is recorded
_BIN = 1.15  # each bin of the record starts this many times further out than the last
_DECAY = 6  # beyond a recorded step, the chance of another falls as this power of the distance
_NEAR_STEPS = 1.65  # what that leaves of a Gaussian's steps within `FAR`, at one deviation
_UNSEEN = 2.5  # every record is taken to hold one more step, this far out
_LEAST_SURPRISE = 2.0  # however odd the past, a lasting change must gather evidence
_UNSEEN_SILENCES = 0.02
_LONGEST_ODD_SILENCE = 2


class Tails:
    """Counts a series' far steps by channel, direction and distance."""

    def __init__(self, steps: Int64 = 0) -> None:
        self.steps = steps
        # By twice the channel, plus one for upwards: the steps in each bin, the nearest first.
        self._counts: dict[Any, Any] = {}
        self._silences = 0  # steps with no event at all, bar those of longer outages
        self._silent_run = 0

    def restart(self, steps: Int64) -> None:
        """Forget the distances, which are about to be measured from a new fit."""
        self.steps, self._counts = steps, {}

    def add(self, channel: Index, z: float) -> None:
        """Record a step that lay `z` deviations out, at least `FAR`."""
        side = 2 * channel + (z > 0)
        counts = self._counts.get(side, {})
        at = round(math.log(min(abs(z), 1e9) / FAR, _BIN))
        if at not in counts:
            counts = self._counts[side] = dict(sorted([*counts.items(), (at, 0)]))
        counts[at] += 1

    def note_silence(self, silent: bool) -> int:
        """Be told of every step whether it had no event at all."""
        if not silent and self._silent_run <= _LONGEST_ODD_SILENCE:
            self._silences += self._silent_run
        self._silent_run = self._silent_run + 1 if silent else 0
        return 0

    def is_silent(self) -> bool:
        return self._silent_run > 0

    def surprise(self, channel: Index, sign: Index, z: float) -> float:
        """Minus the log of the chance that noise puts the latest step `z` deviations out."""
        z = min(max(z, _FAR), 1e9)
        counts: dict[Any, Any] | None = self._counts.get(2 * channel + (sign > 0))
        as_far: float = 0.0
        at: float
        count: float
        if counts is not None:
            for at, count in counts.items():
                # Most steps are near, and then every recorded one counts in full.
                reach: float = _FAR * pow(_BIN, at) / z if z > _FAR else 1.0
                as_far += count * pow(reach, _DECAY) if reach < 1.0 else count
        as_far += pow(_UNSEEN / z, _DECAY) if z > _UNSEEN else 1.0
        chance: float = as_far / (self.steps + 1) + _NEAR_STEPS / pow(z, _DECAY)
        if self.is_silent():  # thin steps, however many, are no precedent for an empty one
            chance = min(chance, (self._silences + _UNSEEN_SILENCES) / (self.steps + 1))
        return max(-log(chance), _LEAST_SURPRISE)

    def to_json(self) -> list[Any]:
        counts = [
            [side // 2, 1 if side % 2 else -1, list(bins.items())]
            for side, bins in sorted(self._counts.items())
        ]
        return [self.steps, counts, self._silences, self._silent_run]

    def restore(self, saved: list[Any]) -> None:
        self.steps, counts, self._silences, self._silent_run = saved
        self._counts = {2 * channel + (sign > 0): dict(bins) for channel, sign, bins in counts}
