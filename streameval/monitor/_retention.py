"""Rolls old buckets up into coarser ones, and drops the oldest."""

from __future__ import annotations

from streameval._time import EARLIEST, MISSING
from streameval.monitor._grid import time_grid
from streameval.monitor._settings import Settings
from streameval.monitor._shelf import Shelf


class Retention:
    def __init__(self, settings: Settings, shelf: Shelf) -> None:
        self._tiers = settings.retain
        self._grids = [time_grid(tier.size, settings.timezone) for tier in self._tiers]
        self._shelf = shelf

    def detailed_since(self, now: int) -> int:
        """From where on buckets still have their first size."""
        return self._cutoff(0, now) if self._tiers and now != MISSING else MISSING

    def apply(self, now: int) -> None:
        """The outcome depends only on the events and `now`, not on when this last ran."""
        if not self._tiers or now == MISSING:
            return
        if self._shelf.oldest_hot() < max(self._cutoff(n, now) for n in range(len(self._tiers))):
            self._shelf.spill()
        for tier in range(len(self._tiers) - 1, 0, -1):
            done = MISSING
            for start in self._shelf.below_tier(tier, self._cutoff(tier - 1, now)):
                if start >= done:
                    first, done = self._grids[tier].bucket(start)
                    self._shelf.roll_up(first, done, tier)
        self._shelf.drop(self._cutoff(len(self._tiers) - 1, now))

    def _cutoff(self, tier: int, now: int) -> int:
        """Buckets leave a tier only as whole buckets of the next one."""
        grid = self._grids[min(tier + 1, len(self._grids) - 1)]
        return grid.bucket(max(now - self._tiers[tier].keep, EARLIEST))[0]
