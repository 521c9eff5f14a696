"""Labels that made way for another before their prediction came.

Only the prediction tells which labels are in time, so until then the join must keep them all.
Strays are labels that fit none of their id's predictions so far, and may fit one yet to be read.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from streameval.monitor._events import Integers
from streameval.monitor._store import Store

SPARE = np.dtype(
    [
        ("hash", "<i8", 2),
        ("end", "<i8"),  # of the bucket of its time: no later prediction can be its own
        ("time", "<i8"),
        ("truth", "<f8"),
        # How it was counted: as repeated, or else corrected. A stray: as late, or else unmatched.
        ("repeated", "?"),
    ]
)
_AT_ONCE = 100_000

Spares = NDArray[np.void]


class SpareLabels:
    """They come back in the order in which they were put."""

    def __init__(self, store: Store, *, strays: bool = False) -> None:
        self._store = store
        self._flip = -1 if strays else 0  # strays are filed under their key's complement

    def put(self, spares: Spares) -> None:
        sealed = (self._store.seal(spare.tobytes()) for spare in spares)
        rows = zip(
            (spares["hash"][:, 0] ^ self._flip).tolist(),
            spares["end"].tolist(),
            sealed,
            strict=True,
        )
        self._store.run_many("INSERT INTO spare_labels VALUES (NULL, ?, ?, ?)", rows)

    def take(self, keys: Integers) -> Spares:
        """Remove and return those whose hash starts with one of the keys."""
        where = "FROM spare_labels WHERE key IN (SELECT value FROM json_each(?))"
        wanted = json.dumps((keys ^ self._flip).tolist())
        found = self._store.query(f"SELECT data {where} ORDER BY id", wanted)
        if found:
            self._store.query(f"DELETE {where}", wanted)
        return self._unpack(found)

    def drop(self, horizon: int) -> None:
        self._store.query("DELETE FROM spare_labels WHERE due <= ?", horizon)

    def __iter__(self) -> Iterator[Spares]:
        rows = self._store.stream("SELECT key, data FROM spare_labels ORDER BY id")
        while found := list(islice(rows, _AT_ONCE)):
            spares = self._unpack([(data,) for _, data in found])
            yield spares[spares["hash"][:, 0] ^ self._flip == [key for key, _ in found]]

    def _unpack(self, found: list[tuple[bytes]]) -> Spares:
        return np.frombuffer(b"".join(self._store.unseal(data) for (data,) in found), SPARE)
