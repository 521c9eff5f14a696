"""Binary events of weight 1, kept as they came until a cell's accumulators are needed.

Appending a score costs far less than making a histogram or finding a bin in it, and a few scores
take less room than one.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from streameval.accumulators._base import Accumulator
from streameval.accumulators._errors import damaged
from streameval.accumulators._event import Event
from streameval.accumulators._many_scores import ManyScores
from streameval.accumulators._scores import Scores
from streameval.monitor._core import events

if not cython.compiled:
    import struct

    from streameval.accumulators._interpreted import (
        ByteColumn,
        DoubleColumn,
        Doubles,
        Index,
        Int64Column,
        Int64s,
        plain,
    )

    read_byte: Any = bytearray.__getitem__
    write_byte: Any = bytearray.__setitem__
    write_double = struct.Struct("<d").pack_into
    read_double: Any = lambda data, at: struct.unpack_from("<d", data, at)[0]  # noqa: E731

    double_in = read_double
    WIDTH = 9  # of a record: its kind, then its score as a little-endian double

# Here, C integers.
POSITIVE, OUTCOME, PREDICTION = events.POSITIVE, events.OUTCOME, events.PREDICTION
FEW = 32  # events, for which arrays cost more than they save


class UnbinnedRows:
    """A batch of events, with the `order` that puts those of each cell together."""

    def __init__(self, kinds: Any, scores: Any, order: Any) -> None:
        self.kinds: ByteColumn = plain(kinds)
        self.scores: DoubleColumn = plain(scores)
        self.order: Int64Column = plain(order)


class UnbinnedEvents:
    """`size` records. Pouring one in a role, OUTCOME or PREDICTION, takes that bit off its kind."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.size: Index = 0
        self.roles: Index = 0  # the bits that any record has

    def reserve(self, more: Index) -> int:
        lacking: Index = WIDTH * (self.size + more) - len(self.data)
        if lacking > 0:
            self.data += bytes(max(lacking, len(self.data) // 4, 8 * WIDTH))
        return 0

    def append(self, kind: Index, score: float) -> int:
        if WIDTH * (self.size + 1) > len(self.data):
            self.reserve(1)
        write_byte(self.data, WIDTH * self.size, kind)
        write_double(self.data, WIDTH * self.size + 1, score)
        self.size += 1
        self.roles |= kind
        return 0

    def extend(self, records: bytes) -> int:
        at: Index
        if len(records) % WIDTH:
            raise damaged("its events are cut short")
        self.data[WIDTH * self.size :] = records
        self.size += len(records) // WIDTH
        roles: Index = 0
        for at in range(self.size):
            roles |= read_byte(self.data, WIDTH * at)
        self.roles = roles
        return 0

    def absorb(self, other: UnbinnedEvents) -> int:
        self.data[WIDTH * self.size :] = other.data[: WIDTH * other.size]
        self.size += other.size
        self.roles |= other.roles
        return 0

    def records(self) -> bytes:
        return bytes(self.data[: WIDTH * self.size])

    def score_at(self, at: Index) -> float:
        score: float = read_double(self.data, WIDTH * at + 1)
        return score

    def pour(self, role: Index, parts: tuple[Any, ...]) -> int:
        """Count the records of a role in accumulators. As a PREDICTION, each is a negative."""
        at: Index
        for part in parts:
            self.pour_into(role, part)
        self.roles &= ~role
        if self.roles & (OUTCOME | PREDICTION):
            for at in range(self.size):
                write_byte(self.data, WIDTH * at, read_byte(self.data, WIDTH * at) & ~role)
        else:
            self.data, self.size, self.roles = bytearray(), 0, 0
        return 0

    def pour_into(self, role: Index, part: Accumulator) -> int:
        if self.size > FEW and isinstance(part, Scores):
            part.add_many(self.columns(role))
            return 0
        sided: Index = POSITIVE if role == OUTCOME else 0
        by_side = None
        event: Event
        at: Index
        kind: Index
        for at in range(self.size):
            kind = read_byte(self.data, WIDTH * at)
            if kind & role and not part.add_usual(kind & sided, self.score_at(at)):
                if by_side is None:
                    by_side = _events_by_side(part.spec.pos_label)
                event = by_side[kind & sided]
                event.pred = self.score_at(at)
                part.change(event, 1)
        return 0

    def columns(self, role: Index) -> tuple[Any, ...]:
        """The records of a role, as accumulators of scores prepare them."""
        sided: Index = POSITIVE if role == OUTCOME else 0
        sides: bytearray = bytearray(self.size)
        score_column = np.empty(self.size)
        scores: Doubles = plain(score_column)
        count: Index = 0
        at: Index
        kind: Index
        for at in range(self.size):
            kind = read_byte(self.data, WIDTH * at)
            sides[count] = kind & sided
            scores[count] = self.score_at(at)
            count += kind & role != 0
        return np.frombuffer(sides, np.uint8, count), score_column[:count], None

    def check(self, checker: Any) -> int:
        """Refuse stored records that `checker`, a State, cannot have let through."""
        lowest: float = 0.0
        highest: float = 0.0
        score: float
        at: Index
        for at in range(self.size):
            score = self.score_at(at)
            if not 0.0 <= score <= 1.0:
                if score - score != 0.0:
                    raise damaged("a score is not finite")
                lowest, highest = min(lowest, score), max(highest, score)
        if lowest < 0.0 or highest > 1.0:
            event: Event = _events_by_side(checker.specs[0].pos_label)[1]
            event.pred = lowest if lowest < 0.0 else highest
            checker.check(event)
        return 0


def sorted_together(groups: list[Any], role: Index) -> ManyScores:
    """The records of a role in each of some UnbinnedEvents. As a PREDICTION, each is a negative."""
    sided: Index = POSITIVE if role == OUTCOME else 0
    size_column = np.empty(2 * len(groups), np.int64)
    sizes: Int64s = plain(size_column)
    bounds: Int64s = plain(np.zeros(len(groups) + 1, np.int64))
    raw: UnbinnedEvents
    group: Index
    for group, raw in enumerate(groups):
        bounds[group + 1] = bounds[group] + raw.size
    records: ByteColumn = plain(b"".join([raw.data[: WIDTH * raw.size] for raw in groups]))
    at: Index
    negative: Index
    positive: Index
    side: Index
    with cython.nogil:
        for group in range(len(bounds) - 1):
            negative = positive = 0
            for at in range(bounds[group], bounds[group + 1]):
                negative += records[WIDTH * at] & (role | sided) == role
                positive += records[WIDTH * at] & (role | sided) == role | POSITIVE
            sizes[2 * group], sizes[2 * group + 1] = negative, positive
    many: ManyScores = ManyScores(size_column)
    with cython.nogil:
        for group in range(len(bounds) - 1):
            negative, positive = many.starts[2 * group], many.starts[2 * group + 1]
            for at in range(bounds[group], bounds[group + 1]):
                if records[WIDTH * at] & role:
                    side = records[WIDTH * at] & sided
                    many.scores[negative + side * (positive - negative)] = double_in(
                        records, WIDTH * at + 1
                    )
                    negative += 1 - side
                    positive += side
    many.sort()
    return many


def _events_by_side(pos_label: Any) -> Any:
    positive = 1 if pos_label is None else pos_label
    negative = f"not {positive}" if isinstance(positive, str) else int(positive == 0)
    by_side = Event(), Event()
    by_side[0].read(negative, 0.0, 1.0)
    by_side[1].read(positive, 0.0, 1.0)
    return by_side
