"""How far two distributions lie apart, given as counts in the same ordered bins."""

import math
from collections.abc import Callable

import numpy as np

from streameval.alerts.season import Floats


def population_stability(reference: Floats, now: Floats) -> float:
    """PSI. A bin that is empty on one side only counts half an event there."""
    used = (reference > 0) | (now > 0)
    p, q = (np.where(side > 0, side, 0.5)[used] / side.sum() for side in (reference, now))
    return float((q - p) @ np.log(q / p))


def kolmogorov_smirnov(reference: Floats, now: Floats) -> float:
    return float(np.abs(np.cumsum(reference / reference.sum() - now / now.sum())).max())


def jensen_shannon(reference: Floats, now: Floats) -> float:
    """The distance (the root of the divergence), in bits: from 0 to 1."""
    p, q = reference / reference.sum(), now / now.sum()
    middle = (p + q) / 2
    divergence = sum(
        float(side[side > 0] @ np.log2(side[side > 0] / middle[side > 0])) for side in (p, q)
    )
    return math.sqrt(max(divergence / 2, 0.0))


DISTANCES: dict[str, Callable[[Floats, Floats], float]] = {
    "psi": population_stability,
    "ks_distance": kolmogorov_smirnov,
    "jensen_shannon": jensen_shannon,
}
DECILES = tuple(tenths / 10 for tenths in range(1, 10))


def quantile_cuts(counts: Floats, shares: tuple[float, ...]) -> list[int]:
    """The bins at which to cut so that about each share lies below. Ties give fewer cuts."""
    below = np.concatenate(([0.0], np.cumsum(counts)[:-1])) / counts.sum()
    nearest = {int(np.abs(below - share).argmin()) for share in shares}
    return sorted(nearest - {0})
