"""Records whose changes stay in memory."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from streameval.monitor._storage.records import Records


class DraftRecords(Records):
    """Reads through to other records, and never writes to them."""

    def __init__(self, base: Records) -> None:
        self._base = base
        self._changed: dict[str, dict[str, str | None]] = defaultdict(dict)  # None: deleted
        self._cleared: set[str] = set()
        self.durable = False

    def get(self, space: str, key: str, default: Any = None) -> Any:
        if key in self._changed[space] or space in self._cleared:
            text = self._changed[space].get(key)
            return default if text is None else json.loads(text)
        return self._base.get(space, key, default)

    def put_many(self, space: str, items: Iterable[tuple[str, object]]) -> None:
        self._changed[space] |= {key: json.dumps(value) for key, value in items}

    def delete(self, space: str, key: str) -> None:
        self._changed[space][key] = None

    def items(
        self, space: str, after: str | None = None, limit: int | None = None
    ) -> list[tuple[str, Any]]:
        found = {} if space in self._cleared else dict(self._base.items(space))
        for key, text in self._changed[space].items():
            if text is None:
                found.pop(key, None)
            else:
                found[key] = json.loads(text)
        return [(key, found[key]) for key in sorted(found) if after is None or key > after][:limit]

    def clear(self, space: str, before: str | None = None) -> None:
        if before is None:
            self._cleared.add(space)
            self._changed[space].clear()
        else:
            self._changed[space] |= {key: None for key, _ in self.items(space) if key < before}
