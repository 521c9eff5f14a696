"""The cells of the buckets that are being judged."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import cache, cached_property, lru_cache, partial
from typing import Any

from streameval.monitor._alerting.rules.predictions import ScoreDrift
from streameval.monitor._alerting.rules.rule import Rule
from streameval.monitor._alerting.sample import Sample
from streameval.monitor._alerting.unread_buckets import DueBucket
from streameval.monitor._alerting.volume_tracker import Counts
from streameval.monitor._cells.cell import Cell
from streameval.monitor._read.history import History
from streameval.monitor._read.raw_cells import (
    BYTES_AT_ONCE,
    CELLS_AT_ONCE,
    RawFormula,
    answers,
    in_runs,
    score_summaries,
)
from streameval.monitor._storage.catalog import Series

ALL_MODELS = ""  # in place of a model's name, for rules that do not tell models apart

# What a rule reads of each cell, where that was worked out for many at once. Else it is None.
WorkedOut = dict[Series, Any]


class BucketCells:
    """A bucket's cells, as each rule sees them. Rules by model do not see the `hidden` models."""

    def __init__(
        self,
        cells: dict[Series, Cell],
        hidden: Collection[str] = (),
        worked_out: Callable[[Rule], WorkedOut] = lambda _: {},
    ) -> None:
        self.all = cells
        self.worked_out = worked_out
        self._hidden = hidden
        # How many predictions each model has made.
        self.models = {one.model: cell.n_predictions for one, cell in cells.items() if not one.by}

    def seen_by(self, rule: Rule) -> dict[Series, Cell]:
        cells = self.all if rule.by_model else self._busiest
        if self._hidden:
            cells = {one: cell for one, cell in cells.items() if one.model not in self._hidden}
        if rule.by_slice:
            return cells
        return {series: cell for series, cell in cells.items() if series.by is None}

    def counts(self, series: Series, is_split: bool) -> Counts:
        """Of a series of all models. `is_split` says that no event is known to have two."""
        cell = self._busiest.get(series)
        if len(self.models) == 1:
            total = 0 if cell is None else cell.n_predictions
        else:
            total = self._totals[series.by, series.slice]
        return Counts(total if is_split or cell is None else cell.n_predictions, total, self.models)

    def labelled(self, series: Series) -> Sample:
        """All models' labelled share, out of the busiest one's count: they may share events."""
        n, key = self._busiest[series].n_predictions, (series.by, series.slice)
        return Sample(n, round(n * self._labelled[key] / (self._totals[key] or 1)))

    @cached_property
    def _totals(self) -> Counter[tuple[str | None, str | None]]:
        totals: Counter[tuple[str | None, str | None]] = Counter()
        for (_, by, slice), cell in self.all.items():
            totals[by, slice] += cell.n_predictions
        return totals

    @cached_property
    def _labelled(self) -> Counter[tuple[str | None, str | None]]:
        labelled: Counter[tuple[str | None, str | None]] = Counter()
        for (_, by, slice), cell in self.all.items():
            labelled[by, slice] += cell.n
        return labelled

    @cached_property
    def _busiest(self) -> dict[Series, Cell]:
        """For each slice, the cell of the model with the most predictions."""
        busiest: dict[Series, Cell] = {}
        for series, cell in self.all.items():
            shared = _of_all_models(series)
            if shared not in busiest or cell.n_predictions > busiest[shared].n_predictions:
                busiest[shared] = cell
        return busiest


class ReadAhead:
    """Reads buckets in runs, so that a metric is worked out for many cells at once.

    It is good only while no event is added. Runs start short, as the caller may soon stop.
    """

    def __init__(self, history: History, rules: list[Rule]) -> None:
        self._history = history
        self._formulas = {rule: rule.formula for rule in rules if rule.formula}
        self._ahead: dict[int, BucketCells] = {}  # by their starts
        self._buckets_at_once = 1

    def cells_of(self, bucket: DueBucket, until: int) -> BucketCells:
        """No bucket after `until` will be asked for."""
        if not bucket.empty and bucket.start not in self._ahead:
            reach = bucket.start + self._buckets_at_once * (bucket.end - bucket.start)
            spans = self._history.buckets(bucket.start, min(reach, until))
            self._read([start for start, _ in spans])
        return self._ahead.pop(bucket.start, None) or BucketCells({})

    def _read(self, starts: list[int]) -> None:
        buckets = self._history.read_each(starts, BYTES_AT_ONCE)
        values = cache(partial(_values, buckets, self._formulas))
        summaries = cache(partial(_summaries, buckets))

        def worked_out(at: int, rule: Rule) -> WorkedOut:
            if isinstance(rule, ScoreDrift):
                return summaries()[at]
            return values()[at][rule] if rule.formula else {}

        self._ahead = {
            start: BucketCells(found, (), partial(worked_out, at))
            for at, (start, found) in enumerate(zip(starts, buckets, strict=False))
        }
        most = CELLS_AT_ONCE // (len(self._history.engine.catalog.select()) or 1)
        self._buckets_at_once = max(1, min(2 * self._buckets_at_once, most))


def _values(
    buckets: list[dict[Series, Cell]], formulas: dict[Rule, RawFormula]
) -> list[dict[Rule, WorkedOut]]:
    columns: list[list[float | None]] = [[] for _ in formulas]
    for run in in_runs((cell for found in buckets for cell in found.values()), lambda cell: cell):
        for column, more in zip(columns, answers(run, list(formulas.values())), strict=True):
            column += more
    rest = dict(zip(formulas, map(iter, columns), strict=True))
    return [
        {rule: dict(zip(found, values, strict=False)) for rule, values in rest.items()}
        for found in buckets
    ]


def _summaries(buckets: list[dict[Series, Cell]]) -> list[dict[Series, Any]]:
    wholes = [{one: cell for one, cell in found.items() if not one.by} for found in buckets]
    rest = iter(score_summaries([cell for found in wholes for cell in found.values()]))
    return [dict(zip(found, rest, strict=False)) for found in wholes]


@lru_cache(maxsize=16_384)
def _of_all_models(series: Series) -> Series:
    return series._replace(model=ALL_MODELS)
