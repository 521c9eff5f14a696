"""How far two distributions lie apart, given as counts in the same ordered bins."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from streameval.accumulators._bin_table import whole_bins_below
from streameval.accumulators._bins import Bins
from streameval.alerts._season import Floats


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
_DECILES = tuple(tenths / 10 for tenths in range(1, 10))


def quantile_cuts(counts: Floats, shares: tuple[float, ...]) -> list[int]:
    """The bins at which to cut so that about each share lies below. Ties give fewer cuts."""
    below = np.concatenate(([0.0], np.cumsum(counts)[:-1])) / counts.sum()
    nearest = {int(np.abs(below - share).argmin()) for share in shares}
    return sorted(nearest - {0})


def counts_between(bins: Bins, edges: ArrayLike) -> Floats:
    """The scores below the first edge, from each edge to the next, and from the last up."""
    return np.diff(np.concatenate(([0.0], counts_below(bins, edges), [bins.negative.sum()])))


def counts_below(bins: Bins, edges: ArrayLike) -> Floats:
    """An edge inside a bin of several distinct scores splits it in proportion."""
    at, counts = np.ascontiguousarray(edges, dtype=float), bins.negative
    running: Floats = np.concatenate(([0.0], counts.cumsum()))
    if bins.level and (whole := whole_bins_below(bins, at.data)) is not None:
        return np.asarray(running[whole])  # the usual case, as grids nest
    floors = bins.thresholds
    after = floors.searchsorted(at)
    below: Floats = running[after]
    ceilings = bins.ceilings[after - 1]
    inside = (after > 0) & (ceilings > at)
    if inside.any():
        split, top = after[inside] - 1, ceilings[inside]
        with np.errstate(all="ignore"):  # the outermost bins can reach to infinity
            above = np.nan_to_num((top - at[inside]) / (top - floors[split]), nan=0.5)
        below[inside] -= counts[split] * above
    return below


def score_distance(name: str, reference: Bins, now: Bins) -> float:
    """KS is taken over all scores; the others over the reference's deciles."""
    if name == "ks_distance":
        edges = np.union1d(reference.thresholds, np.nextafter(reference.ceilings, np.inf))
    else:
        edges = decile_edges(reference)
    return DISTANCES[name](counts_between(reference, edges), counts_between(now, edges))


def decile_edges(bins: Bins) -> Floats:
    edges: Floats = bins.thresholds[quantile_cuts(bins.negative, _DECILES)]
    if len(edges) < 2:  # nearly constant: see it move either way
        usual = bins.thresholds[bins.negative.argmax()]
        edges = np.union1d(edges, [usual, np.nextafter(usual, np.inf)])
    return edges
