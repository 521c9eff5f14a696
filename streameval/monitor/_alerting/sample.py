"""The part of a cell that one rule reads, pooled over buckets until there is enough of it."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streameval.accumulators._spec import Spec
from streameval.monitor._cells.cell import Cell


@dataclass(slots=True)
class Sample:
    n: int
    hits: int = 0  # those of the `n` that are positive, flagged or labelled
    accumulator: Any = None
    classes: dict[str, int] | None = None
    value: Any = None  # what its rule reads of the accumulator, if that is already worked out

    def copy(self) -> "Sample":
        accumulator = None if self.accumulator is None else self.accumulator.copy()
        return Sample(self.n, self.hits, accumulator, self.classes and dict(self.classes))

    def merge(self, other: "Sample") -> None:
        self.n += other.n
        self.hits += other.hits
        self.value = None
        if self.accumulator is not None and other.accumulator is not None:
            self.accumulator.merge(other.accumulator)
        if other.classes:
            counts = self.classes = self.classes or {}
            for label, count in other.classes.items():
                counts[label] = counts.get(label, 0) + count

    def to_json(self) -> list[Any]:
        packed = None
        if self.accumulator is not None:
            data = base64.b64encode(self.accumulator.dump()).decode()
            packed = [self.accumulator.spec.to_json(), data]
        return [self.n, self.hits, packed, self.classes]

    @classmethod
    def from_json(cls, saved: list[Any]) -> "Sample":
        n, hits, packed, classes = saved
        accumulator = packed and Spec.from_json(packed[0]).load(base64.b64decode(packed[1]))
        return cls(n, hits, accumulator, classes)


class LazySample(Sample):
    """Most steps need only the `value`, so the cell's accumulator is made when it is asked for."""

    __slots__ = ("_accumulator_of", "_cell")

    def __init__(
        self, n: int, hits: int, value: Any, cell: Cell, accumulator_of: Callable[[Cell], Any]
    ) -> None:
        self.n, self.hits, self.classes, self.value = n, hits, None, value
        self._cell, self._accumulator_of = cell, accumulator_of

    @property
    def accumulator(self) -> Any:
        return self._accumulator_of(self._cell)


def pooled(pool: Sample | None, sample: Sample) -> Sample:
    """Add a sample to a pool. Other rules may be reading the sample, so it is never changed."""
    if pool is None:
        return sample.copy()
    pool.merge(sample)
    return pool
