"""The fixed order of positions on which score histograms draw their bins.

Each exponent of a double is a block of positions, indexed by the mantissa. Scores from 0.5 to 1
use the bits of `1 - score`, so they are resolved next to 1 as finely as next to 0. Blocks far from
1 drop low bits, so that a few scores near 1e-300 do not use up a histogram's bins. A bin is a
position shifted right, so the bins of every level nest.

Saved histograms name their bins by position: this table is part of the saved format.
"""

import numpy as np

from streameval.accumulators._columns import Array

# Blocks 0-2047 are positive exponents, 2048-4095 negative ones, and from 4096 those of 1 - score.
_NEGATIVE, _MIRRORED = 2048, 4096
_MANTISSA = (1 << 52) - 1
# Bits dropped, by floor(log2(|exponent|)). Large scores keep more: precision is decided there.
_LARGE_DROPS = np.array([0, 0, 0, 1, 2, 4, 6, 9, 12, 14, 15])
_DROPS = np.array([0, 0, 1, 3, 4, 6, 8, 10, 12, 14, 15])


def _lay_out() -> tuple[Array, Array, Array]:
    regions = [
        _NEGATIVE + np.arange(2046, -1, -1),
        np.arange(1022),
        _MIRRORED + np.arange(1022, 969, -1),
        np.arange(1023, 2048),
    ]
    starts, drops = [], []
    for number, blocks in enumerate(regions):
        exponent = blocks % 2048 - 1023
        distance = np.where(exponent < 0, -exponent, exponent + 1)
        drops.append((_LARGE_DROPS if number == 3 else _DROPS)[np.frexp(distance)[1] - 1])
        widths = np.int64(1) << (52 - drops[-1])
        # Each region is aligned at its end nearest to 1, where its widest blocks are.
        start = np.cumsum(widths) - widths + (number << 58)
        starts.append(start + ((1 << 58) - widths.sum() if number < 2 else 0))
    return np.concatenate(regions), np.concatenate(starts), np.concatenate(drops)


_BLOCKS, _STARTS, _BLOCK_DROPS = _lay_out()
_ENDS = _STARTS + (np.int64(1) << (52 - _BLOCK_DROPS))


def block_table() -> Array:
    """For each block, its first position, with the bits it drops in the lowest six."""
    table = np.zeros(_MIRRORED + 1024, dtype=np.uint64)
    table[_BLOCKS] = _STARTS | _BLOCK_DROPS
    return table


def lowest_scores(positions: Array) -> Array:
    """The lowest double at or after each position; infinity past the last."""
    positions = np.minimum(positions.astype(np.int64), _STARTS[-1])
    at = np.searchsorted(_ENDS, positions, side="right")
    blocks = _BLOCKS[at]
    mantissa = np.maximum(positions - _STARTS[at], 0) << _BLOCK_DROPS[at]
    mantissa = np.where(blocks >= _NEGATIVE, _MANTISSA - mantissa, mantissa)
    size = ((blocks % 2048).astype(np.int64) << 52 | mantissa).view(np.float64)
    mirrored = 1 - np.floor(np.minimum(size, 0.5) * 2.0**53) / 2.0**53
    signed = np.where(blocks >= _NEGATIVE, -size, size)
    return np.asarray(np.where(blocks >= _MIRRORED, mirrored, signed))
