"""What is kept of one model's events in one bucket and slice."""

from __future__ import annotations

from typing import Any

import cython

from streameval._formats import check_format
from streameval.accumulators._errors import damaged
from streameval.accumulators._state import State
from streameval.accumulators._wire import ByteReader, ByteWriter
from streameval.monitor._cells.checked_event import CheckedEvent
from streameval.monitor._cells.parts import Part
from streameval.monitor._cells.unbinned import UnbinnedEvents, UnbinnedRows
from streameval.monitor._core import events

if not cython.compiled:
    from streameval.accumulators._interpreted import Index, Int64

FORMAT_VERSION = 2  # format 1, then any further parts by name; a cell with none is written as 1
# Here, C integers.
POSITIVE, OUTCOME = events.POSITIVE, events.OUTCOME
PREDICTION, FLAGGED = events.PREDICTION, events.FLAGGED
MOST_RAW = events.MOST_RAW
# Where the parts that every cell has stand in `Layout.parts`. Outcomes has one for each channel.
CLASSES_AT, OUTCOMES_AT, SUMMARY_AT, OTHERS_AT = 0, 1, 4, 5
SCALARS_AT = OUTCOMES_AT + events.SCALAR


class Cell:
    """Four counts, and a state for each of the layout's parts that has been fed.

    `n` counts outcomes, which are predictions with their labels, and `n_predictions` all
    predictions. An event of weight 0 is in neither.

    Plain binary events first wait in `raw`. They are in the counts already, and join the outcomes
    and the score summary when one of those is read.
    """

    def __init__(self, parts: tuple[Any, ...]) -> None:
        self.parts = parts
        self.states: tuple[Any, ...] = (None,) * len(parts)
        self.raw = UnbinnedEvents()
        self.n: Int64 = 0
        self.n_positive: Int64 = 0
        self.n_predictions: Int64 = 0
        self.flagged: Int64 = 0
        self.changes: Int64 = 0

    def __getitem__(self, name: Any) -> Any:
        """The state of the part with this name; None if it has had nothing."""
        return self.state([part.name for part in self.parts].index(name))

    def outcomes(self, channel: Index) -> Any:
        """The State with the accumulators of one channel, or None."""
        return self.state(OUTCOMES_AT + channel)

    @property
    def scores(self) -> Any:
        """The histogram of all predictions' scores, or None."""
        return self.state(SUMMARY_AT)

    @property
    def classes(self) -> dict[Any, Any]:
        """How often each class was predicted."""
        totals = self.states[CLASSES_AT]
        return {} if totals is None else totals.counts

    def state(self, at: Index) -> Any:
        part: Part = self.parts[at]
        self.settle(part.fed_on)
        return self.states[at]

    def is_raw(self, role: Index) -> bool:
        """Whether all its outcomes, or all its predictions, are still as they came."""
        at: Index
        if role == PREDICTION:
            return self.states[SUMMARY_AT] is None and self.states[CLASSES_AT] is None
        for at in range(OUTCOMES_AT, SUMMARY_AT):  # noqa: SIM110 - a generator is slow here
            if self.states[at] is not None:
                return False
        return True

    def peek(self, spec: Any) -> Any:
        """While all outcomes are raw, an accumulator of just this spec, to be read. Else None."""
        if not self.is_raw(OUTCOME):
            return None
        part = spec.new()
        self.raw.pour_into(OUTCOME, part)
        return part

    def made(self, at: Index) -> Any:
        if self.states[at] is None:
            self.put(at, self.parts[at].new())
        return self.states[at]

    def settle(self, roles: Index) -> int:
        scalars: State
        if self.raw.roles & roles & OUTCOME:
            scalars = self.made(SCALARS_AT)
            self.raw.pour(OUTCOME, scalars.parts)
        if self.raw.roles & roles & PREDICTION:
            self.raw.pour(PREDICTION, (self.made(SUMMARY_AT),))
        return 0

    def limit_raw(self, most: Index) -> int:
        return self.settle(OUTCOME | PREDICTION) if self.raw.size > most else 0

    def count(self, kind: Index) -> int:
        self.n += kind & OUTCOME != 0
        self.n_positive += kind & POSITIVE != 0
        self.n_predictions += kind & PREDICTION != 0
        self.flagged += kind & FLAGGED != 0
        self.changes += 1
        return 0

    def feed(self, checked: CheckedEvent, roles: Index, first: Index) -> int:
        """Give an event to the parts, from `first` on, that are fed on these roles."""
        at: Index
        part: Part
        for at in range(first, len(self.parts)):
            part = self.parts[at]
            if part.fed_on & roles and part.takes(checked):
                part.add(self.made(at), checked)
        return 0

    def add_complete(self, checked: CheckedEvent) -> int:
        """Add a prediction together with its label."""
        kind: Index = OUTCOME + PREDICTION + POSITIVE * checked.positive + FLAGGED * checked.flagged
        if checked.may_stay_raw:
            self.raw.append(kind, checked.value_event.pred)
            self.count(kind)
            if len(self.parts) > OTHERS_AT:
                self.feed(checked, kind, OTHERS_AT)
            self.limit_raw(MOST_RAW)
        elif checked.weight != 0.0:
            self.count(kind)
            self.feed(checked, kind, 0)
        return 0

    def add_outcome(self, checked: CheckedEvent) -> int:
        if checked.weight != 0.0:
            self.count(OUTCOME + POSITIVE * checked.positive)
            self.feed(checked, OUTCOME, 0)
        return 0

    def remove_outcome(self, checked: CheckedEvent) -> int:
        at: Index
        part: Part
        if checked.weight != 0.0:
            self.settle(OUTCOME)
            self.n -= 1
            self.n_positive -= checked.positive
            self.changes += 1
            for at in range(len(self.parts)):
                part = self.parts[at]
                if part.fed_on == OUTCOME and part.takes(checked):
                    part.remove(self.made(at), checked)
        return 0

    def add_rows(self, rows: UnbinnedRows, start: Index, stop: Index) -> None:
        """Add and count plain binary events, for the outcomes and the score summary."""
        at: Index
        self.raw.reserve(stop - start)
        for at in range(start, stop):
            kind: Index = rows.kinds[rows.order[at]]
            self.raw.append(kind, rows.scores[rows.order[at]])
            self.count(kind)
        self.limit_raw(MOST_RAW)

    def add_counts(self, role: Index, size: Int64, marked: Int64) -> None:
        """Count outcomes with their positives, or predictions with those that are flagged."""
        self.changes += size
        if role == OUTCOME:
            self.n += size
            self.n_positive += marked
        else:
            self.n_predictions += size
            self.flagged += marked

    def add_piece(self, at: Index, piece: Any) -> None:
        """Add what `Part.pieces` gave for this cell."""
        self.made(at).add_many(piece)
        self.changes += 1

    def merge(self, other: Cell) -> int:
        at: Index
        for at in range(len(self.parts)):
            if other.states[at] is not None:
                self.made(at).merge(other.states[at])
        self.changes += other.n + other.n_predictions
        self.n += other.n
        self.n_positive += other.n_positive
        self.n_predictions += other.n_predictions
        self.flagged += other.flagged
        self.raw.absorb(other.raw)
        return self.limit_raw(MOST_RAW)

    def put(self, at: Index, state: Any) -> None:
        """Give a part its state. The counts stay as they are."""
        self.states = (*self.states[:at], state, *self.states[at + 1 :])

    def copy(self) -> Cell:
        twin: Cell = Cell(self.parts)
        twin.merge(self)
        return twin

    def nbytes(self) -> Any:
        size: Int64 = len(self.raw.data)
        for state in self.states:
            if state is not None:
                size += state.nbytes()
        return size

    def dump(self, most_raw: Index = 0) -> bytes:
        """With no raw events, the bytes do not depend on the order in which events came."""
        at: Index
        part: Part
        self.limit_raw(most_raw)
        writer: ByteWriter = ByteWriter()
        further = [at for at in range(OTHERS_AT, len(self.parts)) if self.states[at] is not None]
        writer.count(2 if further else 1)
        writer.count(self.n)
        writer.count(self.n_positive)
        writer.count(self.n_predictions)
        writer.count(self.flagged)
        for at in range(OTHERS_AT):
            part = self.parts[at]
            part.write(self.states[at], writer)
        if further:
            writer.count(len(further))
            for at in further:
                writer.blob(self.parts[at].name.encode())
                writer.blob(self.states[at].dump())
        if self.raw.size:
            writer.blob(self.raw.records())
        return writer.finish()

    @staticmethod
    def load(parts: tuple[Any, ...], data: Any, raw_checker: Any) -> Cell:
        """`raw_checker` is the State that checks raw events; None where there can be none."""
        at: Index
        part: Part
        cell: Cell = Cell(parts)
        reader: ByteReader = ByteReader(data)
        version: Int64 = reader.count()
        if version > FORMAT_VERSION:
            check_format("the cell", version, FORMAT_VERSION)
        if version < 1:
            raise damaged("the cell's format is unknown")
        cell.n = reader.count()
        cell.n_positive = reader.count()
        cell.n_predictions = reader.count()
        cell.flagged = reader.count()
        binned: Int64 = 0
        for at in range(OTHERS_AT):
            part = parts[at]
            if (state := part.read(reader)) is not None:
                cell.put(at, state)
                if OUTCOMES_AT <= at < SUMMARY_AT:
                    binned += state.n
        if version > 1:
            places = {parts[at].name.encode(): at for at in range(OTHERS_AT, len(parts))}
            for _ in range(reader.length(2)):
                name, dumped = bytes(reader.blob()), reader.blob()
                if name in places:  # or the monitor no longer has that part
                    cell.put(places[name], parts[places[name]].load(dumped))
        if raw_checker is not None and (binned < cell.n or reader.at < len(data)):
            cell.raw.extend(reader.blob())
            cell.raw.check(raw_checker)
        reader.finish()
        return cell
