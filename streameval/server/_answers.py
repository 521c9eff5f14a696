"""Rows as JSON. Most spans have not changed since they were last asked for, so theirs is kept."""

import time
from collections import OrderedDict
from collections.abc import Iterator

from streameval.monitor import Monitor
from streameval.monitor._query import Query, Question
from streameval.monitor._rows import Row
from streameval.server._replies import encode

PIECE_BYTES = 8 * 2**20

_BYTES_KEPT = 32 * 2**20
_SECONDS_AT_ONCE = 0.15  # with the monitor's lock, which keeps events waiting


class Answers:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        # By the identity of a list in the monitor's own cache, which knows when rows change.
        self._kept: OrderedDict[tuple[int, str], tuple[list[Row], bytes]] = OrderedDict()
        self._size = 0

    def pieces(self, question: Question) -> Iterator[bytes]:
        """One JSON array. Only its last piece ends in a bracket."""
        monitor, spans = self._monitor, None
        parts, size, separator = [b"["], 0, b""
        while True:
            with monitor._reading():
                if spans is None:
                    query = Query(monitor._engine, monitor._history, question, monitor._cache)
                    spans = query.by_span()
                deadline = time.monotonic() + _SECONDS_AT_ONCE
                for rows, status in spans:
                    if rows:
                        parts += separator, self._encoded(rows, status)
                        size, separator = size + len(parts[-1]), b","
                    if size >= PIECE_BYTES or time.monotonic() > deadline:
                        break
                else:
                    break
            if size >= PIECE_BYTES:
                yield b"".join(parts)
                parts, size = [], 0
            time.sleep(0.001)  # the lock is not fair: give the writer time to take it
        yield b"".join([*parts, b"]"])

    def _encoded(self, rows: list[Row], status: str) -> bytes:
        key = id(rows), status
        if key in self._kept:
            self._kept.move_to_end(key)
            return self._kept[key][1]
        text = encode([{**row, "status": status} for row in rows])[1:-1]
        self._kept[key] = rows, text  # holding the list keeps its id from being used again
        self._size += len(text)
        while self._size > _BYTES_KEPT:
            self._size -= len(self._kept.popitem(last=False)[1][1])
        return text
