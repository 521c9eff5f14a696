"""Works out metrics for many small cells at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, count
from typing import Any, TypeVar

from streameval.accumulators._many_scores import ManyBins
from streameval.accumulators._spec import Spec
from streameval.metrics._base import Metric
from streameval.monitor._cells.cell import Cell
from streameval.monitor._cells.layout import Layout
from streameval.monitor._cells.parts import SUMMARY
from streameval.monitor._cells.unbinned import sorted_together
from streameval.monitor._core.events import OUTCOME, PREDICTION

# Cells are best taken in runs of about this size, which fit the processor's cache.
CELLS_AT_ONCE, BYTES_AT_ONCE = 512, 1 << 20
_MOST_REMEMBERED = 16_384

T = TypeVar("T")


class RawFormula:
    """A metric's estimates at a level of confidence or, with no level, its bare values."""

    def __init__(self, metric: Metric, layout: Layout, level: float | None = None) -> None:
        self.spec = spec = metric._spec
        self.reads_bins = spec.kind == "scores" and spec.max_bins is not None
        can_read = self.reads_bins or spec.kind == "binary_counts"
        self.applies = layout.keeps_raw and layout.holds(spec) and can_read
        self._metric, self._level = metric, level

        @lru_cache(_MOST_REMEMBERED)  # small cells often have the same four counts
        def of_counts(four: tuple[int, ...]) -> Any:
            counts = spec.new()
            counts.add_units(four)
            return metric._value(counts) if level is None else metric._estimates(counts, level)

        self.of_counts = of_counts

    def of_bins(self, bins: ManyBins) -> list[Any]:
        if self._level is None:
            return self._metric._values_of_many(bins)
        return self._metric._estimates_of_many(bins, self._level)


def answers(cells: Sequence[Cell], formulas: Sequence[RawFormula]) -> list[list[Any]]:
    """For each formula, an item for each cell: None where the cell must be read on its own."""
    found: list[list[Any]] = [[None] * len(cells)] * len(formulas)
    if not any(formula.applies for formula in formulas):
        return found
    is_raw = [cell.is_raw(OUTCOME) for cell in cells]
    if not any(is_raw):
        return found
    scores = sorted_together([cell.raw for cell in compress(cells, is_raw)], OUTCOME)
    bins: dict[Spec, ManyBins] = {}
    for at, formula in enumerate(formulas):
        if not formula.applies:
            continue
        spec: Any = formula.spec
        if formula.reads_bins:
            bins[spec] = bins.get(spec) or ManyBins(scores, spec)
            each = iter(formula.of_bins(bins[spec]))
        else:
            each = map(formula.of_counts, scores.counts_at(spec.threshold))
        found[at] = [next(each) if raw else None for raw in is_raw]
    return found


def score_summaries(cells: Sequence[Cell]) -> list[Any]:
    """Each cell's `scores`, to be read; None where the cell must be read on its own."""
    is_raw = [cell.is_raw(PREDICTION) and 0 < cell.n_predictions <= cell.raw.size for cell in cells]
    if not any(is_raw):
        return [None] * len(cells)
    scores = sorted_together([cell.raw for cell in compress(cells, is_raw)], PREDICTION)
    each = map(ManyBins(scores, SUMMARY).of_group, count())
    return [next(each) if raw else None for raw in is_raw]


def in_runs(items: Iterable[T], cell_of: Callable[[T], Cell]) -> Iterator[list[T]]:
    """Things that each have a cell, in runs of the size that suits `answers`."""
    run: list[T] = []
    size = 0
    for item in items:
        run.append(item)
        size += cell_of(item).nbytes()
        if len(run) == CELLS_AT_ONCE or size >= BYTES_AT_ONCE:
            yield run
            run, size = [], 0
    if run:
        yield run
