"""What the label join knows of each id: an append-only list of entries, in pages in the store.

An entry is a row of 64-bit fields. A change appends a new entry, and the index points to the
newest; so a commit writes a few pages in sequence, however random the ids are.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from streameval._time import MISSING
from streameval.monitor._id_index import IdIndex, Integers
from streameval.monitor._store import Store

# The fields of an entry. TRUTH, WEIGHT and the outputs hold the bits of floats.
KEY = 0  # with CHECK, a 128-bit hash of the id
CHECK = 1
END = 2  # the end of its bucket
KEEP = 3  # it is deleted when the horizon gets here; never before an older entry of the same id
TIME = 4  # of the prediction; MISSING while there is none
LABEL_TIME = 5
TRUTH = 6  # NaN while there is no label
WEIGHT = 7
SLICES = 8  # one code for each slice column, then the models' outputs

NAN = int(np.array(np.nan).view(np.int64))
_SLOTS = 16
_PAGE_BYTES = 990  # a lookup reads a whole page; four of these fill one of SQLite's
_PAGES_AT_ONCE = 8_192


def hash_ids(ids: Sequence[str]) -> Integers:
    """KEY and CHECK for each id."""
    digests = [
        blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).digest() for text in ids
    ]
    return np.frombuffer(b"".join(digests), "<i8").reshape(-1, 2)


def blank_entries(count: int, width: int) -> Integers:
    entries = np.full((count, width), NAN, dtype=np.int64)
    entries[:, END:TRUTH] = MISSING
    return entries


def has_prediction(entries: Integers) -> NDArray[np.bool_]:
    return np.not_equal(entries[:, TIME], MISSING)


def has_label(entries: Integers) -> NDArray[np.bool_]:
    return ~np.isnan(entries[:, TRUTH].view(np.float64))


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._built: IdIndex | None = None

    def get(self, hashes: Integers, width: int) -> Integers:
        """The newest entry of each id; a blank one where the id is unknown."""
        entries = blank_entries(len(hashes), width)
        places = self._index.find(hashes[:, KEY])
        rows = np.flatnonzero(places >= 0)
        rows = rows[np.argsort(places[rows])]
        step = 2 * _PAGES_AT_ONCE
        for chunk in (rows[at : at + step] for at in range(0, len(rows), step)):
            stored, stored_places = self._read(np.unique(places[chunk] // _SLOTS).tolist())
            if len(stored):
                at = np.minimum(stored_places.searchsorted(places[chunk]), len(stored) - 1)
                found = stored[at, CHECK] == hashes[chunk, CHECK]
                entries[chunk[found], : stored.shape[1]] = stored[at[found]]
        entries[:, :END] = hashes
        return entries

    def put(self, entries: Integers, horizon: int) -> None:
        if not len(entries):
            return
        index = self._index
        entries = entries[np.argsort(entries[:, END], kind="stable")]  # so pages expire whole
        width = entries.shape[1]
        per_page = max(1, min(_SLOTS, _PAGE_BYTES // (8 * width)))
        last = self._store.query("SELECT seq FROM sqlite_sequence WHERE name = 'pages'")
        first_page = last[0][0] + 1 if last else 1
        firsts = np.arange(0, len(entries), per_page)
        dues = _dues(entries, firsts, horizon).tolist()
        stored = entries.astype("<i8", copy=False)
        self._store.run_many(
            "INSERT INTO pages VALUES (?, ?, ?, ?)",
            (
                (first_page + n, dues[n], width, self._store.seal(stored[at:][:per_page].tobytes()))
                for n, at in enumerate(firsts.tolist())
            ),
        )
        page, slot = np.divmod(np.arange(len(entries)), per_page)
        places = (first_page + page) * _SLOTS + slot
        index.add(entries[:, KEY], places, int(entries[:, KEEP].max()))

    def expire(self, previous: int, horizon: int) -> Iterator[Integers]:
        """Yield the predictions that the horizon's move leaves without a label; delete the old."""
        due = self._store.query("SELECT page FROM pages WHERE due <= ?", horizon)
        for entries, places in self._chunks(due):
            ends = entries[:, END]
            lapsed = has_prediction(entries) & ~has_label(entries)
            lapsed &= (ends > previous) & (ends <= horizon)
            yield self._newest(entries[lapsed], places[lapsed])
            firsts = np.flatnonzero(places % _SLOTS == 0)
            pages, dues = places[firsts] // _SLOTS, _dues(entries, firsts, horizon)
            self._store.run_many(
                "DELETE FROM pages WHERE page = ?", pages[dues <= horizon, None].tolist()
            )
            self._store.run_many(
                "UPDATE pages SET due = ? WHERE page = ?",
                np.column_stack([dues, pages])[dues > horizon].tolist(),
            )
        if self._built is not None:
            self._built.drop(horizon)

    def open_entries(self, horizon: int) -> Iterator[Integers]:
        """The newest entry of every id whose bucket is not final."""
        for entries, places in self._chunks(self._store.query("SELECT page FROM pages")):
            still_open = entries[:, END] > horizon
            yield self._newest(entries[still_open], places[still_open])

    @property
    def _index(self) -> IdIndex:
        if self._built is None:
            index = IdIndex()
            for entries, places in self._chunks(self._store.query("SELECT page FROM pages")):
                index.add(entries[:, KEY], places, int(entries[:, KEEP].max()))
            self._built = index
        return self._built

    def _newest(self, entries: Integers, places: Integers) -> Integers:
        newest: Integers = entries[self._index.find(entries[:, KEY]) == places]
        return newest

    def _chunks(self, found: list[tuple[int]]) -> Iterator[tuple[Integers, Integers]]:
        pages = sorted(page for (page,) in found)
        for at in range(0, len(pages), _PAGES_AT_ONCE):
            yield self._read(pages[at : at + _PAGES_AT_ONCE])

    def _read(self, pages: list[int]) -> tuple[Integers, Integers]:
        """The entries on some pages, and their places, ascending."""
        found = self._store.query(
            "SELECT page, width, data FROM pages "
            "WHERE page IN (SELECT value FROM json_each(?)) ORDER BY page",
            json.dumps(pages),
        )
        width = max((row[1] for row in found), default=SLICES)
        blobs = [_widen(self._store.unseal(data), stored, width) for _, stored, data in found]
        entries = np.frombuffer(b"".join(blobs), "<i8").reshape(-1, width)
        counts = np.array([len(blob) for blob in blobs], dtype=np.int64) // (8 * width)
        origins = np.array([row[0] for row in found], dtype=np.int64) * _SLOTS
        places = np.repeat(origins - (np.cumsum(counts) - counts), counts) + np.arange(len(entries))
        return entries, places


def _widen(data: bytes, width: int, wanted: int) -> bytes:
    """Entries grow a field when a new model or class appears."""
    if width == wanted:
        return data
    entries = np.frombuffer(data, "<i8").reshape(-1, width)
    return np.pad(entries, ((0, 0), (0, wanted - width)), constant_values=NAN).tobytes()


def _dues(entries: Integers, firsts: NDArray[np.intp], horizon: int) -> Integers:
    """When each page next needs a look: a prediction on it lapses, or all of it can go."""
    waiting = has_prediction(entries) & ~has_label(entries) & (entries[:, END] > horizon)
    lapses = np.where(waiting, entries[:, END], np.iinfo(np.int64).max)
    dues: Integers = np.minimum(
        np.minimum.reduceat(lapses, firsts), np.maximum.reduceat(entries[:, KEEP], firsts)
    )
    return dues
