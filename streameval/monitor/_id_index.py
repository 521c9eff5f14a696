"""Finds the newest ledger entry of an id, at 16 bytes an id.

The index is a few sorted runs, merged as they grow. It is rebuilt from the ledger, never stored.
"""

from __future__ import annotations

import tempfile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

# A run of this length grows no more and moves to a file, which the system can page out.
FULL_RUN = 1 << 20


class _Run(NamedTuple):
    keys: Integers
    places: Integers
    keep_until: int


class IdIndex:
    def __init__(self) -> None:
        self._runs: list[_Run] = []  # oldest first

    def add(self, keys: Integers, places: Integers, keep_until: int) -> None:
        """Of equal keys, the one added last is the one that `find` gives."""
        run = _sorted(keys, places, keep_until)
        while self._runs and len(self._runs[-1].keys) < min(FULL_RUN, 2 * len(run.keys)):
            older = self._runs.pop()
            run = _sorted(
                np.concatenate([older.keys, run.keys]),
                np.concatenate([older.places, run.places]),
                max(older.keep_until, run.keep_until),
            )
        self._runs.append(_on_disk(run) if len(run.keys) >= FULL_RUN else run)

    def find(self, keys: Integers) -> Integers:
        """The place of each key, or -1."""
        places = np.full(len(keys), -1, dtype=np.int64)
        sought = np.argsort(keys)
        for run in reversed(self._runs):
            wanted = keys[sought]
            at = np.minimum(run.keys.searchsorted(wanted), len(run.keys) - 1)
            found = run.keys[at] == wanted
            places[sought[found]] = run.places[at[found]]
            sought = sought[~found]
        return places

    def drop(self, horizon: int) -> None:
        self._runs = [run for run in self._runs if run.keep_until > horizon]


def _sorted(keys: Integers, places: Integers, keep_until: int) -> _Run:
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    newest = np.append(keys[1:] != keys[:-1], True)
    return _Run(keys[newest], places[order[newest]], keep_until)


def _on_disk(run: _Run) -> _Run:
    try:
        with tempfile.TemporaryFile() as file:
            file.write(run.keys.data)
            file.write(run.places.data)
            file.flush()
            mapped = np.asarray(np.memmap(file, np.int64, "r", shape=(2, len(run.keys))))
    except OSError:  # with no room for temporary files, memory serves as well
        return run
    return _Run(mapped[0], mapped[1], run.keep_until)
