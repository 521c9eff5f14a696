"""Small JSON values in the store, committed together with the buckets."""

from __future__ import annotations

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any

from streameval.monitor._core.lock import MonitorLock
from streameval.monitor._storage.checked_table import CheckedTable
from streameval.monitor._storage.store import Store

_REPLACE = "ON CONFLICT (space, key) DO UPDATE SET value = excluded.value"
_PUT_AT_ONCE = 64
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Records:
    """Values by space and key. On a read-only store, changes last until `forget`."""

    def __init__(self, store: Store, lock: MonitorLock) -> None:
        self._store = store
        self._table = CheckedTable(store, "records")
        self._lock = lock
        self._overlay: dict[str, dict[str, bytes | None]] = {}
        self.durable = store.durable

    def get(self, space: str, key: str, default: Any = None) -> Any:
        with self._lock:
            if key in self._overlay.get(space, ()):
                value = self._overlay[space][key]
            else:
                found = self._table.select("value", "WHERE space = ? AND key = ?", space, key)
                value = found[0][0] if found else None
        return default if value is None else json.loads(self._store.unseal(value))

    def put(self, space: str, key: str, value: object) -> None:
        self.put_many(space, [(key, value)])

    def put_many(self, space: str, items: Iterable[tuple[str, object]]) -> None:
        rest, seal = iter(items), self._store.seal
        while some := {k: seal(_encode(v).encode()) for k, v in islice(rest, _PUT_AT_ONCE)}:
            with self._lock:
                if self._store.read_only:
                    self._overlay.setdefault(space, {}).update(some)
                else:
                    self._table.insert([(space, *item) for item in some.items()], _REPLACE)

    def delete(self, space: str, key: str) -> None:
        with self._lock:
            if self._store.read_only:
                self._overlay.setdefault(space, {})[key] = None
            else:
                self._table.change("DELETE FROM {table} WHERE space = ? AND key = ?", space, key)

    def items(
        self, space: str, after: str | None = None, limit: int | None = None
    ) -> list[tuple[str, Any]]:
        """Keys and values in the order of the keys."""
        with self._lock:
            changed = self._overlay.get(space, {})
            found = dict(
                self._table.select(
                    "key, value",
                    f"WHERE space = ? AND key {'>=' if after is None else '>'} ? "
                    "ORDER BY key LIMIT ?",
                    space,
                    after or "",
                    -1 if limit is None else limit + len(changed),
                )
            )
            found |= {key: value for key, value in changed.items() if after is None or key > after}
        keys = sorted(key for key, value in found.items() if value is not None)[:limit]
        return [(key, json.loads(self._store.unseal(found[key]))) for key in keys]

    def clear(self, space: str, before: str | None = None) -> None:
        """Delete a space, or only its keys that sort before `before`."""
        with self._lock:
            if self._store.read_only:
                for key, _ in self.items(space):
                    if before is None or key < before:
                        self.delete(space, key)
            elif before is None:
                self._table.change("DELETE FROM {table} WHERE space = ?", space)
            else:
                self._table.change("DELETE FROM {table} WHERE space = ? AND key < ?", space, before)

    def forget(self) -> None:
        self._overlay.clear()
