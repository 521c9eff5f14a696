"""The label join: predictions and labels meet by id, in either order, a batch at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streameval._time import MISSING
from streameval.monitor._catalog import Catalog
from streameval.monitor._clock import NEVER, Clock
from streameval.monitor._events import Events, Floats, Integers, Mask
from streameval.monitor._ledger import (
    END,
    KEEP,
    KEY,
    LABEL_TIME,
    NAN,
    SLICES,
    TIME,
    TRUTH,
    WEIGHT,
    Ledger,
    blank_entries,
    has_label,
    has_prediction,
)
from streameval.monitor._settings import Settings
from streameval.monitor._tally import Tally


class Join:
    """Each step compares an id's entry before and after, and tallies the difference."""

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        catalog: Catalog,
        clock: Clock,
        tally: Tally,
        counts: Counter[str],
    ) -> None:
        self._ledger = ledger
        self._catalog = catalog
        self._clock = clock
        self._tally = tally
        self._counts = counts
        self._warned = False
        self._negative = settings.missing_label == "negative"
        self._first_output = SLICES + len(settings.by)
        # An id outlives its bucket by this much, so that a late label is known for one.
        self._grace = max(settings.label_wait or 0, settings.every) if settings.every else 1

    def add(self, events: Events, hashes: Integers, wall_clock: int) -> None:
        """Take predictions, labels or both, in the catalog's codes. No prediction may be late."""
        if not len(events):
            return
        for output in events.outputs:
            self._catalog.outputs.code(output)
        _, first, entry_of = np.unique(hashes[:, KEY], return_index=True, return_inverse=True)
        before = self._ledger.get(hashes[first], self._width)
        self._forget_the_old(before, entry_of[events.predicted])
        after = before.copy()
        self._place_predictions(after, entry_of, events)
        self._place_labels(after, entry_of, events, wall_clock)
        self._refuse_bad_pairs(before, after)
        self._account(before, -1)
        self._account(after, +1)
        changed = (before != after).any(axis=1) & (after[:, END] > self._clock.horizon)
        before, after = before[changed], after[changed]
        after[:, KEEP] = np.maximum(before[:, KEEP], after[:, END] + self._grace)
        self._tally_changes(before, after)
        self._ledger.put(after, self._clock.horizon)

    def expire(self, previous_horizon: int) -> None:
        for entries in self._ledger.expire(previous_horizon, self._clock.horizon):
            self.lapse(self._events(entries))

    def lapse(self, waiting: Events) -> None:
        """Give up on the labels of predictions that were waiting."""
        self._counts["waiting"] -= len(waiting)
        self._counts["expired"] += len(waiting)
        if self._negative and len(waiting):
            self._tally.add_outcomes(self._tally.as_negatives(waiting), joined=True)

    def open_events(self) -> Iterator[tuple[Events, Integers, Integers]]:
        """What is held for buckets that are not final: events, ids' hashes, buckets' ends."""
        for entries in self._ledger.open_entries(self._clock.horizon):
            yield self._events(entries), entries[:, :END], entries[:, END]

    @property
    def _width(self) -> int:
        return self._first_output + len(self._catalog.outputs.values)

    def _forget_the_old(self, entries: Integers, predicted_again: Integers) -> None:
        """An id whose bucket is final is free for a new prediction."""
        horizon = self._clock.horizon
        closed = entries[:, END] <= horizon
        remembered = has_prediction(entries) & (entries[:, END] + self._grace > horizon)
        remembered[predicted_again] = False
        forgotten = closed & ~remembered
        entries[forgotten, END] = MISSING
        entries[forgotten, TIME:] = blank_entries(1, entries.shape[1])[0, TIME:]

    def _place_predictions(self, entries: Integers, entry_of: Integers, events: Events) -> None:
        """The first prediction of each model stands; the first of all gives time and slices."""
        rows = _firsts(entry_of, events.predicted & ~has_prediction(entries)[entry_of])
        at = entry_of[rows]
        entries[at, TIME] = events.time[rows]
        entries[at, END] = self._clock.grid.buckets(events.time[rows])[1]
        _floats(entries, WEIGHT)[at] = 1.0 if events.weight is None else events.weight[rows]
        for column, codes in enumerate(events.slices):
            entries[at, SLICES + column] = codes[rows]
        repeated = events.predicted
        repeated[rows] = False
        held = self._events(entries)
        for model in events.models:
            rows = _firsts(
                entry_of, events.predicted_by(model) & ~held.predicted_by(model)[entry_of]
            )
            for output, values in events.outputs.items():
                if output.model == model:
                    held.outputs[output][entry_of[rows]] = values[rows]
            self._counts["predictions"] -= int(repeated[rows].sum())  # one more model, same event
            repeated[rows] = False
        self._counts["repeated"] += int(repeated.sum())

    def _place_labels(
        self, entries: Integers, entry_of: Integers, events: Events, wall_clock: int
    ) -> None:
        """The label with the later time stands; where times do not tell, the later to come."""
        deadlines = np.where(
            has_prediction(entries), self._clock.deadlines(entries[:, TIME], entries[:, END]), NEVER
        )
        came_first_but_late = has_label(entries) & (entries[:, LABEL_TIME] >= deadlines)
        if came_first_but_late.any():
            self._warn_of_replaced_labels()
        entries[came_first_but_late, TRUTH] = NAN
        entries[came_first_but_late, LABEL_TIME] = MISSING
        closed = has_prediction(entries) & (entries[:, END] <= self._clock.horizon)
        late = events.labelled & (closed[entry_of] | (events.label_time >= deadlines[entry_of]))
        self._counts["late"] += int(came_first_but_late.sum() + late.sum())

        rows = np.flatnonzero(events.labelled & ~late)
        if not len(rows):
            return
        times = events.label_time[rows]
        rows = rows[np.lexsort((np.where(times == MISSING, NEVER, times), entry_of[rows]))]
        at, truth, times = entry_of[rows], events.truth[rows], events.label_time[rows]
        is_last = np.append(at[1:] != at[:-1], True)
        previous = np.where(np.roll(is_last, 1), _floats(entries, TRUTH)[at], np.roll(truth, 1))
        self._counts["repeated"] += int((previous == truth).sum())
        self._counts["corrected"] += int(((previous != truth) & ~np.isnan(previous)).sum())

        wins = is_last & ((times == MISSING) | (times >= entries[at, LABEL_TIME]))
        at, truth, times = at[wins], truth[wins], times[wins]
        _floats(entries, TRUTH)[at] = truth
        entries[at, LABEL_TIME] = times
        # A prediction comes before its label, so its bucket ends no later than the label's would.
        alone = ~has_prediction(entries)[at]
        ends = self._clock.grid.buckets(np.where(times == MISSING, wall_clock, times)[alone])[1]
        entries[at[alone], END] = ends

    def _warn_of_replaced_labels(self) -> None:
        """An entry holds one label, so one that was in time may have made way for a late one."""
        if not self._warned and (self._counts["repeated"] or self._counts["corrected"]):
            self._warned = True
            self._catalog.warnings.append(
                "some labels were read before their predictions and then proved late. Where such "
                "a label had replaced an earlier one for its id, that one is left out too. Give "
                "predictions before their labels, as --labels does."
            )

    def _refuse_bad_pairs(self, before: Integers, after: Integers) -> None:
        """A label and a prediction can each be sound while their error overflows."""
        paired = has_prediction(after) & has_label(after)
        for refusal in self._tally.pair_refusals(self._events(after[paired])):
            at = np.flatnonzero(paired)[refusal.row]
            earlier = before[at] if has_prediction(before)[at] else blank_entries(1, SLICES)[0]
            after[at, [LABEL_TIME, TRUTH]] = earlier[[LABEL_TIME, TRUTH]]
            self._counts.update(refused=1, labels=-1)
            self._catalog.warnings.append(f"a label was refused at the join: {refusal.reason}")

    def _account(self, entries: Integers, sign: int) -> None:
        predicted, labelled = has_prediction(entries), has_label(entries)
        self._counts["joined"] += sign * int((predicted & labelled).sum())
        self._counts["waiting"] += sign * int((predicted & ~labelled).sum())
        self._counts["unmatched"] += sign * int((~predicted & labelled).sum())

    def _tally_changes(self, before: Integers, after: Integers) -> None:
        old, new = self._events(before), self._events(after)
        corrected = old.labelled & (old.truth != new.truth)
        for model in new.models:
            only = {o: values for o, values in new.outputs.items() if o.model == model}
            events = replace(new, outputs=only)
            had, has = old.predicted_by(model), new.predicted_by(model)
            counted = had & old.labelled
            self._tally.add_predictions(events.take(has & ~had), joined=True)
            self._tally.add_outcomes(events.take(has & new.labelled & ~counted), joined=True)
            wrong = counted & corrected
            self._tally.correct(events.take(wrong), old.truth[wrong])

    def _events(self, entries: Integers) -> Events:
        """A view of entries: writing to its outputs writes to them."""
        outputs = self._catalog.outputs.values[: max(0, entries.shape[1] - self._first_output)]
        return Events(
            time=entries[:, TIME],
            label_time=entries[:, LABEL_TIME],
            truth=_floats(entries, TRUTH),
            weight=_floats(entries, WEIGHT),
            outputs={o: _floats(entries, self._first_output + n) for n, o in enumerate(outputs)},
            slices=[entries[:, field] for field in range(SLICES, self._first_output)],
            slice_names=[known.values for known in self._catalog.slices],
            texts=self._catalog.texts,
        )


def _floats(entries: Integers, field: int) -> Floats:
    return entries[:, field].view(np.float64)


def _firsts(entry_of: Integers, rows: Mask) -> Integers:
    """Among some rows, the first of each entry."""
    chosen = np.flatnonzero(rows)
    firsts: Integers = chosen[np.unique(entry_of[chosen], return_index=True)[1]]
    return firsts
