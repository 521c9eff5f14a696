"""The row: the one shape of a monitor's results, and how a cell becomes rows."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import Any

from streameval.accumulators._spec import Spec
from streameval.metrics._base import Metric
from streameval.monitor._cells.cell import Cell
from streameval.monitor._cells.layout import Layout
from streameval.monitor._core.settings import Settings, parse_metrics
from streameval.monitor._read.label_free import flags_after_the_fact
from streameval.monitor._read.raw_cells import RawFormula, answers, in_runs
from streameval.monitor._storage.catalog import Series

ROW_COLUMNS = (
    "start",
    "end",
    "model",
    "by",
    "slice",
    "metric",
    "class",
    "value",
    "low",
    "high",
    "error_bound",
    "n",
    "n_positive",
    "n_unlabelled",
    "status",
)
NOWCAST_COLUMNS = ("nowcast", "nowcast_low", "nowcast_high", "nowcast_reason")  # if asked for

Row = dict[str, Any]
Distance = Callable[[str, Series, Cell], float]
Placed = tuple[object, object, Series, Cell]  # after the start and the end of its rows


class _Binned:
    """An accumulator of scores that no longer changes, so that its metrics can share its bins."""

    def __init__(self, scores: Any) -> None:
        self._scores = scores
        self._bins = scores.bins()
        self.totals = scores.totals
        self.n = scores.n

    def bins(self) -> Any:
        return self._bins

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scores, name)


class Formulas:
    """The monitor's metrics, or others that its cells hold enough for."""

    def __init__(
        self,
        settings: Settings,
        layout: Layout,
        wanted: Any,
        distance: Distance | None = None,
        level: float = 0.95,
    ) -> None:
        self._level = level
        self._layout = layout
        self._distance = distance
        self.metrics, self.distances = settings.metrics, settings.distances
        if wanted is not None:
            self.metrics, self.distances = parse_metrics(
                wanted,
                known={metric.name: metric for metric in settings.metrics},
                threshold=settings.threshold,
                pos_label=settings.pos_label,
                labels=settings.labels,
                max_bins=settings.max_bins,
            )
        self._held = [self._is_held(metric, settings) for metric in self.metrics]
        self._raw = [RawFormula(metric, layout, level) for metric in self.metrics]
        self._needs_only_outcomes = not self.distances and all(m._needs_label for m in self.metrics)
        self.key = [json.dumps(metric._describe()) for metric in self.metrics]

    def rows(self, cells: Iterable[Placed]) -> Iterator[list[Row]]:
        """Each cell's rows, with all columns but the status."""
        for run in in_runs(cells, itemgetter(3)):
            found = answers([cell for _, _, _, cell in run], self._raw)
            ready = zip(*found, strict=True) if found else repeat(())
            yield from map(self._rows_of, run, ready)

    def timeless_rows(self, cells: Mapping[Series, Cell]) -> list[Row]:
        placed = ((None, None, series, cell) for series, cell in cells.items())
        return [row for rows in self.rows(placed) for row in rows]

    def _rows_of(self, placed: Placed, ready: tuple[Any, ...]) -> list[Row]:
        """`ready` has each metric's estimates, or None where they are yet to be worked out."""
        start, end, series, cell = placed
        n, n_positive = cell.n, self._layout.n_positive(cell)
        if not cell.n_predictions:
            return []
        model, by, slice_name = series
        n_unlabelled = cell.n_predictions - n
        estimates: Iterable[tuple[Any, ...]]
        fewer: dict[str, int]
        if self._needs_only_outcomes and None not in ready:
            estimates, fewer = chain(*ready), {}
        else:
            estimates, fewer = self._estimates(series, cell, ready)
        rows = [
            {
                "start": start,
                "end": end,
                "model": model,
                "by": by,
                "slice": slice_name,
                "metric": name,
                "class": label,
                "value": value,
                "low": low,
                "high": high,
                "error_bound": error_bound,
                "n": n,
                "n_positive": n_positive,
                "n_unlabelled": n_unlabelled,
            }
            for name, label, value, low, high, error_bound in estimates
        ]
        for row in rows if fewer else ():
            if row["metric"] in fewer:
                row |= {"n": fewer[row["metric"]], "n_positive": None}
        return rows

    def _estimates(
        self, series: Series, cell: Cell, ready: tuple[Any, ...]
    ) -> tuple[Iterable[tuple[Any, ...]], dict[str, int]]:
        """Also, for metrics that were added after some of the cell's events, how many they have."""
        found: list[tuple[Any, ...]] = []
        fewer: dict[str, int] = {}
        subjects: dict[Spec, Any] = {}
        for metric, held, known in zip(self.metrics, self._held, ready, strict=True):
            spec = metric._spec
            if not metric._needs_label and (free := self._without_labels(metric, cell)) is not None:
                found += free
                continue
            if known is not None:
                found += known
                continue
            if not held:
                found += self._from_histogram(metric, cell)
                continue
            if (subject := subjects.get(spec)) is None:
                if not self._layout.keeps_raw or (subject := cell.peek(spec)) is None:
                    subject = self._layout.state_of(cell, spec)
                subject = subjects[spec] = _Binned(subject) if spec.kind == "scores" else subject
            if subject.n < cell.n:
                if self._layout.histogram_answers(spec):
                    found += self._from_histogram(metric, cell)
                elif subject.n:
                    found += metric._estimates(subject, self._level)
                    fewer[metric.name] = subject.n
            else:
                found += metric._estimates(subject, self._level)
        for name in self.distances:
            value = math.nan if self._distance is None else self._distance(name, series, cell)
            found.append((name, None, value, math.nan, math.nan, 0.0))
        return found, fewer

    def _without_labels(self, metric: Metric, cell: Cell) -> Sequence[tuple[Any, ...]] | None:
        """Over all predictions. None where the outcomes tell it, as every prediction is one."""
        spec = metric._spec
        kept = self._layout.of_all_predictions(cell, spec)
        if kept is not None and kept.n == cell.n_predictions:
            return metric._estimates(kept, self._level)
        if cell.n == cell.n_predictions:
            return None
        if spec.kind != "binary_counts":  # it was added after some of these predictions
            return []
        return self._at_threshold(metric, *flags_after_the_fact(self._layout, cell, spec))

    def _from_histogram(self, metric: Metric, cell: Cell) -> Sequence[tuple[Any, ...]]:
        histogram = self._layout.histogram(cell)
        if histogram is None:
            raise ValueError(f"{metric.name} takes one score an event, and these have several.")
        if metric._spec.kind == "scores":
            return metric._estimates(histogram, self._level)
        return self._at_threshold(metric, *histogram.counts_at(metric._spec.threshold))

    def _at_threshold(self, metric: Metric, counts: Any, used: Any) -> list[tuple[Any, ...]]:
        return [
            (name if used == metric._spec.threshold else _at(name, metric, used), *rest)
            for name, *rest in metric._estimates(counts, self._level)
        ]

    def _is_held(self, metric: Metric, settings: Settings) -> bool:
        """False if the metric has to be read off the score histogram."""
        if self._layout.holds(metric._spec):
            return True
        if self._layout.histogram_answers(metric._spec):
            return False
        raise ValueError(
            f"{metric.name} cannot be worked out from what this monitor keeps for "
            f"{', '.join(known.name for known in settings.metrics)}. For a metric of labels, "
            "give a threshold as in 'recall@0.5'; otherwise add it with reconfigure."
        )


def _at(name: str, metric: Metric, used: float) -> str:
    """A threshold inside a bin moves to the bin's edge, and the row says so."""
    return f"{name.removesuffix(f'@{metric._spec.threshold:g}')}@{used!r}"


def arrow_schema(settings: Settings, nowcast: bool = False) -> Any:
    import pyarrow as pa

    edge = (
        pa.int64() if settings.buckets.by_count else pa.timestamp("us", settings.timezone or "UTC")
    )
    types = [edge] * 2 + [pa.string()] * 5 + [pa.float64()] * 4 + [pa.int64()] * 3 + [pa.string()]
    fields = list(zip(ROW_COLUMNS, types, strict=True))
    if nowcast:
        fields += zip(NOWCAST_COLUMNS, [pa.float64()] * 3 + [pa.string()], strict=True)
    return pa.schema(fields)


def rows_to_arrow(rows: Iterable[Row], settings: Settings, nowcast: bool = False) -> Any:
    import pyarrow as pa

    schema, batches, remaining = arrow_schema(settings, nowcast), [], iter(rows)
    while chunk := list(islice(remaining, 65_536)):
        columns = {name: [row[name] for row in chunk] for name in schema.names}
        columns["class"] = [None if label is None else str(label) for label in columns["class"]]
        if settings.buckets.by_time:
            for name in ("start", "end"):
                columns[name] = [datetime.fromisoformat(text) for text in columns[name]]
        batches.append(pa.record_batch(columns, schema=schema))
    return pa.Table.from_batches(batches, schema)
