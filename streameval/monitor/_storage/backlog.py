"""Holds back the batches of a log in scattered order, so that each cell is visited less often.

A batch of a shuffled log has a few rows for every cell. Rows take far less memory than cells, so
several batches wait here, and are then counted a range of buckets at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from streameval._time import MISSING
from streameval.features._counts import FeatureRows
from streameval.monitor._core.buckets import Buckets
from streameval.monitor._core.events import Events, Floats, Integers

MEMORY_CAP = 96 << 20
_ROWS_AT_ONCE = 200_000
_FEW_BUCKETS = 8
_MOST_BATCHES = 256


class Backlog:
    """For events that bypass the join, in the catalog's codes."""

    def __init__(self, grid: Buckets) -> None:
        self._grid = grid
        self._batches: list[Events] = []
        self._bytes = 0
        self.was_used = False

    def __bool__(self) -> bool:
        return bool(self._batches)

    @property
    def is_full(self) -> bool:
        return self._bytes > MEMORY_CAP or len(self._batches) >= _MOST_BATCHES

    def is_scattered(self, times: Integers) -> bool:
        """Whether the rows at the start and at the end of a batch both range over much of it."""
        eighth = len(times) // 8 + 1
        reach = min(int(np.ptp(times[:eighth])), int(np.ptp(times[-eighth:])))
        return reach > max(int(np.ptp(times)) // 2, _FEW_BUCKETS * self._grid.typical)

    def add(self, events: Events) -> None:
        self.was_used = True
        ordered = replace(events, ids=None).at(np.argsort(events.time))
        slices: list[Any] = [codes.astype(np.int32) for codes in ordered.slices]
        label_times = ordered.label_time
        if (label_times == MISSING).all():
            label_times = np.broadcast_to(np.int64(MISSING), len(events))
        else:
            self._bytes += 8 * len(events)
        self._batches.append(replace(ordered, label_time=label_times, slices=slices))
        self._bytes += len(events) * (24 + 4 * len(slices) + 8 * len(events.outputs))
        if events.features is not None:
            self._bytes += events.features.keys.nbytes + 200 * len(events.features.texts)

    def drain(self) -> Iterator[Events]:
        batches, self._batches, self._bytes = self._batches, [], 0
        step = 100
        sample = np.sort(np.concatenate([batch.time[::step] for batch in batches]))
        edges = np.unique(self._grid.edges(sample[:: max(1, _ROWS_AT_ONCE // step)])[0])
        for start, end in pairwise([MISSING, *edges[1:].tolist(), np.iinfo(np.int64).max]):
            yield _joined([b.at(slice(*b.time.searchsorted([start, end]))) for b in batches])


def _joined(parts: list[Events]) -> Events:
    def column(values: list[Floats | None], absent: float) -> Floats:
        pairs = zip(parts, values, strict=True)
        return np.concatenate([np.full(len(p), absent) if v is None else v for p, v in pairs])

    outputs = dict.fromkeys(output for part in parts for output in part.outputs)
    weights = [part.weight for part in parts]
    slices = zip(*(part.slices for part in parts), strict=True)
    features = [part.features for part in parts if part.features is not None]
    return replace(
        parts[-1],  # its names are the catalog's latest
        time=np.concatenate([part.time for part in parts]),
        label_time=np.concatenate([part.label_time for part in parts]),
        truth=np.concatenate([part.truth for part in parts]),
        weight=None if all(weight is None for weight in weights) else column(weights, 1.0),
        outputs={o: column([part.outputs.get(o) for part in parts], np.nan) for o in outputs},
        slices=[np.concatenate(codes, dtype=np.int64) for codes in slices],
        features=FeatureRows.joined(features) if features else None,
    )
