"""A sorted multiset of scores that inserts, removes and ranks in logarithmic time."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from streameval.accumulators._interpreted import (
        Doubles,
        Index,
        Int64,
        Word,
        bit_length,
        bits_of,
        float_of,
        plain,
    )

BLOCK = 64
EMPTY = float("inf")


def just_above(score: float) -> float:
    bits: Word = bits_of(score)
    return float_of(bits - 1 if score < 0.0 else bits + 1)


def padded(values: Any, size: Any) -> Any:
    longer = np.zeros(size, dtype=np.asarray(values).dtype)
    longer[: len(values)] = values
    return plain(longer)


def grown(blocks: Any) -> Any:
    return blocks + blocks // 8 + 1


def in_blocks(values: Any, fill: Any, room: Any) -> Any:
    whole, rest = divmod(len(values), fill)
    pool = np.empty((room, BLOCK))
    pool[:whole, :fill] = values[: whole * fill].reshape(whole, fill)
    pool[:whole, fill:] = pool[whole:] = EMPTY
    pool[whole, :rest] = values[whole * fill :]
    return plain(pool.ravel())


class SortedScores:
    """Sorted blocks in one pool, with a Fenwick tree over their sizes.

    Block `b` holds `sizes[b]` scores from `values[starts[b]]`. None is above `tops[b]`, and none
    in a later block is below it. The rest of a block is EMPTY. `weights` runs beside `values` once
    any weight is not 1.
    """

    def __init__(self) -> None:
        self.load(np.zeros(0), None, BLOCK)

    def load(self, scores: Any, weights: Any, fill: Index) -> None:
        """Replace the contents with sorted scores, `fill` of them to a block."""
        self.size: Index = len(scores)
        self.blocks: Index = self.size // fill + 1
        self.room: Index = self.blocks if fill == BLOCK else grown(self.blocks)
        self.weighted = weights is not None
        self.values = in_blocks(scores, fill, self.room)
        if self.weighted:
            self.weights = in_blocks(weights, fill, self.room)
        self.tops = padded(np.append(scores[fill - 1 :: fill], np.inf), self.room)
        self.starts = plain(np.arange(self.room, dtype=np.int64) * BLOCK)
        self.sizes = plain(np.full(self.room, fill, dtype=np.int64))
        self.sizes[self.blocks - 1] = self.size % fill
        self.tree = plain(np.zeros(self.room + 2, dtype=np.int64))
        self.index_blocks()

    def repack(self) -> None:
        """Blocks split but never join, so they empty as the scores come and go."""
        scores, weights = self.contents()
        self.load(scores, weights, BLOCK * 3 // 4)

    def contents(self) -> Any:
        """All scores in order, and their weights (None if all are 1)."""
        scores = np.empty(self.size)
        weights = np.empty(self.size if self.weighted else 0)
        score_view: Doubles = plain(scores)
        weight_view: Doubles = plain(weights)
        row: Index = 0
        block: Index
        at: Index
        for block in range(self.blocks):
            for at in range(self.starts[block], self.starts[block] + self.sizes[block]):
                score_view[row] = self.values[at]
                if self.weighted:
                    weight_view[row] = self.weights[at]
                row += 1
        return scores, None if (weights == 1).all() else weights

    def export(self) -> Any:
        """`contents`, with ties in the order of their weights, so that history leaves no trace."""
        scores, weights = self.contents()
        if weights is not None and (scores[1:] == scores[: self.size - 1]).any():
            weights = weights[np.lexsort((weights, scores))]
        return scores, weights

    def add_many(self, scores: Any, weights: Any) -> None:
        """Takes over `scores`, in any order."""
        if len(scores) * 16 < self.size:
            for row in range(len(scores)):
                self.insert(float(scores[row]), 1.0 if weights is None else float(weights[row]))
            return
        if self.size:
            held, held_weights = self.contents()
            if weights is not None or held_weights is not None:
                weights = np.concatenate(
                    [
                        np.ones(len(held)) if held_weights is None else held_weights,
                        np.ones(len(scores)) if weights is None else weights,
                    ]
                )
            scores = np.concatenate([held, scores])
        if weights is None:
            scores.sort()
            self.load(scores, None, BLOCK)
        else:
            order = scores.argsort()
            self.load(scores[order], weights[order], BLOCK)

    def index_blocks(self) -> int:
        self.depth: Index = bit_length(self.blocks)
        node: Index
        for node in range(1, self.blocks + 1):
            self.tree[node] = self.sizes[node - 1]
        for node in range(1, self.blocks + 1):
            if node + (node & -node) <= self.blocks:
                self.tree[node + (node & -node)] += self.tree[node]
        return 0

    def block_of(self, score: float) -> Index:
        """The first block whose top is at least the score."""
        first: Index = 0
        span: Index = self.blocks
        part: Index
        # Comparisons that do not wait for each other overlap, so quarters beat halves.
        while span > 3:
            part = span >> 2
            first += part * (
                (self.tops[first + part - 1] < score)
                + (self.tops[first + 2 * part - 1] < score)
                + (self.tops[first + 3 * part - 1] < score)
            )
            span -= 3 * part
        found: Index = first
        for part in range(span - 1):
            found += self.tops[first + part] < score
        return found

    def offset_in(self, block: Index, score: float) -> Index:
        """How many of the block's scores are below this one: first by eights, then by ones."""
        start: Index = self.starts[block]
        eights: Index = 0
        ones: Index = 0
        at: Index
        for at in range(7):
            eights += self.values[start + 8 * at + 7] < score
        for at in range(8):
            ones += self.values[start + 8 * eights + at] < score
        return 8 * eights + ones

    def before(self, block: Index) -> Index:
        # A fixed number of steps cannot mispredict. The spare ones read node 0, which is 0.
        count: Index = 0
        _: Index
        for _ in range(self.depth):
            count += self.tree[block]
            block &= block - 1
        return count

    def resize(self, block: Index, change: Index) -> None:
        self.sizes[block] += change
        self.size += change
        block += 1
        _: Index
        for _ in range(self.depth):
            self.tree[block] += change
            block = min(block + (block & -block), self.blocks + 1)

    def below(self, score: float) -> Index:
        block: Index = self.block_of(score)
        return self.before(block) + self.offset_in(block, score)

    def doubled_rank(self, score: float) -> Int64:
        """Two for each score below this one, and one for each tie."""
        block: Index = self.block_of(score)
        offset: Index = self.offset_in(block, score)
        rank: Int64 = self.before(block) + offset
        if offset < self.sizes[block] and self.values[self.starts[block] + offset] > score:
            return 2 * rank
        return rank + self.below(just_above(score))

    def insert(self, score: float, weight: float) -> int:
        block: Index = self.block_of(score)
        if self.sizes[block] == BLOCK:
            # A few idle blocks cost less than the repacking that a small set would keep needing.
            if self.blocks == self.room and 3 * self.size < 2 * (self.room - 8) * BLOCK:
                self.repack()
            else:
                self.split(block)
            block = self.block_of(score)
        if weight != 1.0 and not self.weighted:
            self.weights = plain(np.ones(self.room * BLOCK))
            self.weighted = True
        target: Index = self.starts[block] + self.offset_in(block, score)
        end: Index = self.starts[block] + self.sizes[block]
        at: Index
        for at in range(end, target, -1):
            self.values[at] = self.values[at - 1]
        self.values[target] = score
        if self.weighted:
            for at in range(end, target, -1):
                self.weights[at] = self.weights[at - 1]
            self.weights[target] = weight
        self.resize(block, 1)
        return 0

    def split(self, block: Index) -> int:
        if self.blocks == self.room:
            self.room = grown(self.room)
            self.values = padded(self.values, self.room * BLOCK)
            if self.weighted:
                self.weights = padded(self.weights, self.room * BLOCK)
            self.tops = padded(self.tops, self.room)
            self.starts = padded(self.starts, self.room)
            self.sizes = padded(self.sizes, self.room)
            self.tree = padded(self.tree, self.room + 2)
        at: Index
        for at in range(self.blocks, block, -1):
            self.tops[at] = self.tops[at - 1]
            self.starts[at] = self.starts[at - 1]
            self.sizes[at] = self.sizes[at - 1]
        half: Index = BLOCK // 2
        source: Index = self.starts[block] + half
        target: Index = self.blocks * BLOCK
        for at in range(half):
            self.values[target + at] = self.values[source + at]
            self.values[source + at] = self.values[target + half + at] = EMPTY
            if self.weighted:
                self.weights[target + at] = self.weights[source + at]
        self.tops[block] = self.values[source - 1]
        self.starts[block + 1] = target
        self.sizes[block] = half
        self.sizes[block + 1] = half
        self.blocks += 1
        return self.index_blocks()

    def find(self, score: float, weight: float) -> Index:
        """Where in the pool such an event is, or -1. Its block is left in `found`."""
        block: Index = self.block_of(score)
        at: Index = self.starts[block] + self.offset_in(block, score)
        while True:
            while at < self.starts[block] + self.sizes[block]:
                if self.values[at] != score:
                    return -1
                if (self.weights[at] if self.weighted else 1.0) == weight:
                    self.found = block
                    return at
                at += 1
            if self.tops[block] > score:
                return -1
            block += 1
            at = self.starts[block]

    def remove(self, score: float, weight: float) -> int:
        target: Index = self.find(score, weight)
        if target < 0:
            raise ValueError(f"no event with score {score} and weight {weight} is held.")
        last: Index = self.starts[self.found] + self.sizes[self.found] - 1
        at: Index
        for at in range(target, last):
            self.values[at] = self.values[at + 1]
        self.values[last] = EMPTY
        if self.weighted:
            for at in range(target, last):
                self.weights[at] = self.weights[at + 1]
        self.resize(self.found, -1)
        if 2 * self.size < (self.room - 16) * BLOCK:
            self.repack()
        return 0

    def nbytes(self) -> int:
        return 3500 + self.room * (32 + BLOCK * (16 if self.weighted else 8))
