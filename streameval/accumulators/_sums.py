"""Accumulators that are rows of exact sums: losses, ratios, R2's moments, and calibration."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from streameval.accumulators._binary import Binary, Cells
from streameval.accumulators._columns import ScoreMatrix
from streameval.accumulators._errors import bad_value, damaged
from streameval.accumulators._event import Event
from streameval.accumulators._exact import ExactSums, to_exact
from streameval.accumulators._measures import MEASURES, Measure
from streameval.accumulators._probabilities import not_a_probability, reduce_batch, reduce_event
from streameval.accumulators._wire import ByteReader, ByteWriter

if not cython.compiled:
    from math import isfinite, log, log1p

    from streameval.accumulators._interpreted import DoubleColumn, Doubles, Index, is_bit, plain

LOSSES = (
    *("absolute", "squared", "signed", "squared_log", "pinball"),
    *("percent", "symmetric", "log", "brier"),
)
ABSOLUTE, SQUARED, SIGNED, SQUARED_LOG, PINBALL, PERCENT, SYMMETRIC, LOG, BRIER = range(9)
# Terms that only intervals use stop growing here; a sum this large means "no interval".
SATURATED = 1e300
LARGEST = SATURATED
EPSILON = 2.220446049250313e-16


def check_numbers(event: Event) -> int:
    if event.truth != event.truth:
        raise bad_value("truth", event.truth_object, "is not a number. Convert it first.")
    if event.pred != event.pred:
        raise bad_value("prediction", event.pred_object, "is not a number. Convert it first.")
    return 0


def too_large(event: Event) -> Any:
    return bad_value(
        "prediction",
        event.pred,
        f"with truth {event.truth!r} overflows this metric. Rescale both.",
    )


def capped(term: float) -> float:
    return term if abs(term) < LARGEST else LARGEST


def product_error(left: float, right: float) -> float:
    """What rounding takes from `left * right` (Dekker's method)."""
    scaled: float = 134217729.0 * left
    left_high: float = scaled - (scaled - left)
    scaled = 134217729.0 * right
    right_high: float = scaled - (scaled - right)
    left_low: float = left - left_high
    right_low: float = right - right_high
    error: float = left_high * right_high - left * right
    return error + left_high * right_low + left_low * right_high + left_low * right_low


class Sums(Binary):
    """Reads each event as a pair of numbers. `totals` has the weights, in its one cell.

    With a `measure`, the pair is 0 and the event's measure.
    """

    measure: Any

    def __init__(self, spec: Any, size: Index) -> None:
        Binary.__init__(self, spec)
        self.sums = ExactSums(size)
        self.totals = Cells(1)
        self.takes_probabilities = spec.takes == "probability"
        self.measure = MEASURES[spec.loss](spec) if spec.loss in MEASURES else None

    def misfit(self, event: Event) -> Any:
        """The error for an event that does not fit."""
        return too_large(event)

    def fits(self, truth: float, pred: float, weight: float) -> bool:
        return True

    def put(self, truth: float, pred: float, weight: float, sign: Index) -> int:
        raise NotImplementedError

    def has(self, truth: float, pred: float, weight: float) -> bool:
        return True

    def load(self, event: Event) -> int:
        measure: Measure = self.measure
        if measure is not None:
            self.truth, self.pred = 0.0, measure.again(event)
        elif not self.takes_probabilities:
            self.truth, self.pred = event.truth, event.pred
        elif self.pos_label is None and isinstance(event.pred_object, (dict, tuple)):
            self.truth, self.pred = reduce_event(event, self.spec)
        else:
            self.truth, self.pred = self.true_side(event), self.score_of(event)
            if not 0.0 <= self.pred <= 1.0:
                raise not_a_probability(self.pred)
        return 0

    def check(self, event: Event) -> int:
        measure: Measure = self.measure
        if measure is not None:
            self.truth, self.pred = 0.0, measure.of(event)
        else:
            if not self.takes_probabilities:
                check_numbers(event)
            self.load(event)
        if not self.fits(self.truth, self.pred, event.weight):
            raise self.misfit(event)
        return 0

    def change(self, event: Event, sign: Index) -> int:
        self.load(event)
        self.put(self.truth, self.pred, event.weight, sign)
        self.n += sign
        return self.totals.put(0, event.weight, sign)

    def contains(self, event: Event) -> bool:
        self.load(event)
        if not (self.totals.has(0, event.weight) and self.has(self.truth, self.pred, event.weight)):
            return False
        if self.n > 1:
            return True
        alone = self.spec.new()
        alone.add(event)
        return bool(alone.dump() == self.dump())

    def prepare(self, batch: Any) -> Any:
        if self.measure is not None:
            pair = np.zeros(len(batch)), self.measure.of_batch(batch, self)
        elif not self.takes_probabilities:
            pair = batch.numbers(batch.truth, self), batch.numbers(batch.pred, self)
        elif self.pos_label is None and isinstance(batch.pred, ScoreMatrix):
            pair = reduce_batch(batch, self.spec, self)
        else:
            pair = self.sides(batch, batch.truth).astype(np.float64), self.scores(batch)
            batch.require((pair[1] >= 0) & (pair[1] <= 1), self)
        truth: DoubleColumn = plain(pair[0])
        pred: DoubleColumn = plain(pair[1])
        weighted: Index = batch.weights is not None
        weights: DoubleColumn = plain(batch.weights if weighted else pair[0])
        row: Index
        for row in range(len(truth)):
            if not self.fits(truth[row], pred[row], weights[row] if weighted else 1.0):
                batch.refuse(row, self)
        return pair[0], pair[1], batch.weights

    def add_many(self, prepared: Any) -> None:
        truth: DoubleColumn = plain(prepared[0])
        pred: DoubleColumn = plain(prepared[1])
        weighted: Index = prepared[2] is not None
        weights: DoubleColumn = plain(prepared[2 if weighted else 0])
        weight: float
        row: Index
        for row in range(len(truth)):
            weight = weights[row] if weighted else 1.0
            if weight != 0.0:
                self.put(truth[row], pred[row], weight, 1)
                self.totals.put(0, weight, 1)
                self.n += 1

    def absorb(self, other: Any) -> None:
        self.sums.absorb(other.sums)
        self.totals.absorb(other.totals)
        self.n += other.n

    def write(self, writer: ByteWriter) -> None:
        self.totals.write(writer)
        self.sums.write(writer)

    def read(self, reader: ByteReader) -> None:
        self.n = self.totals.read(reader)
        self.sums.read(reader)
        self.sums.check_terms(4 * int(self.n))  # no event adds more than four terms to a sum

    def nbytes(self) -> Any:
        return 100 + self.sums.nbytes() + self.totals.nbytes()


class Losses(Sums):
    """Sums of a loss L: 0 is wL, 1 is (wL)^2 and 2 counts undefined losses.

    Where w is not 1, 3 is wL again and 4 is w^2 L; so the whole of w^2 L is 0 - 3 + 4.
    """

    def __init__(self, spec: Any) -> None:
        Sums.__init__(self, spec, 5)
        self.loss: Index = SIGNED if self.measure is not None else LOSSES.index(spec.loss)
        self.quantile: float = spec.argument if self.loss == PINBALL else 0.0

    def misfit(self, event: Event) -> Any:
        if self.loss == SQUARED_LOG and min(event.truth, event.pred) <= -1.0:
            role = "truth" if event.truth <= -1.0 else "prediction"
            value = event.truth if event.truth <= -1.0 else event.pred
            return bad_value(role, value, "has no ln(1 + x). RMSLE takes numbers above -1.")
        if self.measure is not None:
            return bad_value("weight", event.weight, "overflows this metric. Scale weights down.")
        return too_large(event)

    def loss_of(self, truth: float, pred: float) -> float:
        error: float = pred - truth
        if self.loss == ABSOLUTE:
            return abs(error)
        if self.loss == SQUARED:
            return error * error
        if self.loss == SIGNED:
            return error
        if self.loss == SQUARED_LOG:
            error = log1p(pred) - log1p(truth)
            return error * error
        if self.loss == PINBALL:
            return (1.0 - self.quantile) * error if error >= 0.0 else -self.quantile * error
        if self.loss == PERCENT:
            return abs(error) / abs(truth) if truth != 0.0 else 0.0
        if self.loss == SYMMETRIC:
            return 2.0 * abs(error) / (abs(truth) + abs(pred)) if error != 0.0 else 0.0
        if self.loss == LOG:
            return -log(min(max(pred if truth else 1.0 - pred, EPSILON), 1.0 - EPSILON))
        return pred if truth < 0.0 else error * error

    def losses_of(self, prepared: Any) -> Any:
        """Each prepared row's loss, whatever its weight."""
        truth: DoubleColumn = plain(prepared[0])
        pred: DoubleColumn = plain(prepared[1])
        losses = np.empty(len(truth))
        out: Doubles = plain(losses)
        row: Index
        for row in range(len(truth)):
            out[row] = self.loss_of(truth[row], pred[row])
        return losses

    def fits(self, truth: float, pred: float, weight: float) -> bool:
        if self.loss == SYMMETRIC:
            return isfinite(2.0 * (abs(truth) + abs(pred)))
        if self.loss == SQUARED_LOG:
            return truth > -1.0 and pred > -1.0
        return self.loss >= LOG or isfinite(weight * self.loss_of(truth, pred))

    def put(self, truth: float, pred: float, weight: float, sign: Index) -> int:
        term: float = weight * self.loss_of(truth, pred)
        self.sums.add(0, sign * term)
        self.sums.add(1, sign * capped(term * term))
        if weight != 1.0:
            self.sums.add(3, sign * term)
            self.sums.add(4, sign * capped(weight * term))
        if self.loss == PERCENT and truth == 0.0:
            self.sums.add(2, sign)
        return 0

    def add_usual(self, truth: float, pred: float) -> bool:
        if self.measure is not None or PINBALL < self.loss < LOG:
            return False
        if self.loss >= LOG and not (self.pos_label is None and is_bit(truth) and 0 <= pred <= 1):
            return False
        if self.loss == SQUARED_LOG and not (truth > -1.0 and pred > -1.0):
            return False
        loss: float = self.loss_of(truth, pred)
        if not loss * loss < LARGEST:
            return False
        self.sums.add_with_square(0, loss)
        self.totals.units[0] += 1
        self.n += 1
        return True

    def has(self, truth: float, pred: float, weight: float) -> bool:
        if self.loss == PERCENT and truth == 0.0:
            return self.sums.value(2) > 0.0
        term: float = weight * self.loss_of(truth, pred)
        if self.loss != SIGNED:
            if self.sums.compare(0, term) < 0:
                return False
            if weight != 1.0 and (
                self.sums.compare(3, term) < 0 or self.sums.compare(4, capped(weight * term)) < 0
            ):
                return False
        return self.sums.compare(1, capped(term * term)) >= 0

    def read(self, reader: ByteReader) -> None:
        Sums.read(self, reader)
        if self.loss != SIGNED and (self.sums.values() < 0).any():
            raise damaged("a sum of losses is negative")


class Ratios(Sums):
    """With e the absolute error and y the absolute truth: 0 is we and 1 is wy.

    For intervals, 2 is (we)^2, 3 is (we)(wy) and 4 is (wy)^2.
    """

    def __init__(self, spec: Any) -> None:
        Sums.__init__(self, spec, 5)

    def fits(self, truth: float, pred: float, weight: float) -> bool:
        return isfinite(weight * (abs(truth) + abs(pred)))

    def put(self, truth: float, pred: float, weight: float, sign: Index) -> int:
        error: float = weight * abs(pred - truth)
        size: float = weight * abs(truth)
        self.sums.add(0, sign * error)
        self.sums.add(1, sign * size)
        self.sums.add(2, sign * capped(error * error))
        self.sums.add(3, sign * capped(error * size))
        return self.sums.add(4, sign * capped(size * size))

    def has(self, truth: float, pred: float, weight: float) -> bool:
        alone: Ratios = self.spec.new()
        alone.put(truth, pred, weight, 1)
        at: Index
        for at in range(5):  # noqa: SIM110 - a generator cannot be compiled here
            if self.sums.compare(at, alone.sums.value(at)) < 0:
                return False
        return True

    def read(self, reader: ByteReader) -> None:
        Sums.read(self, reader)
        if (self.sums.values() < 0).any():
            raise damaged("a sum of sizes is negative")


class Moments(Sums):
    """With y the truth and s the squared error: 0 is wy, 1 is wy^2 and 2 is ws.

    The first two take exact products, since a variance is their small difference. For intervals,
    each times w^2: 3-6 are y to y^4, 7-9 are s, sy and sy^2, and 10 is s^2.
    """

    def __init__(self, spec: Any) -> None:
        Sums.__init__(self, spec, 11)

    def fits(self, truth: float, pred: float, weight: float) -> bool:
        size: float = abs(truth) + abs(pred)
        return max(weight, 1.0) * size * size < 1e290

    def add_product(self, at: Index, left: float, right: float) -> int:
        self.sums.add(at, left * right)
        if abs(left) != 1.0:
            self.sums.add(at, product_error(left, right))
        return 0

    def put(self, truth: float, pred: float, weight: float, sign: Index) -> int:
        square: float = (pred - truth) * (pred - truth)
        self.add_product(0, sign * weight, truth)
        self.add_product(1, sign * weight, truth * truth)
        self.add_product(1, sign * weight, product_error(truth, truth))
        self.sums.add(2, sign * weight * square)
        term: float = weight * weight
        at: Index
        for at in range(3, 7):
            term = capped(term * truth)
            self.sums.add(at, sign * term)
        term = capped(weight * weight * square)
        self.sums.add(10, sign * capped(term * square))
        for at in range(7, 10):
            self.sums.add(at, sign * term)
            term = capped(term * truth)
        return 0

    def has(self, truth: float, pred: float, weight: float) -> bool:
        return self.sums.compare(2, weight * ((pred - truth) * (pred - truth))) >= 0


class Calibration(Sums):
    """For each even bin, closed on the right: w, w * outcome and w * probability.

    The last sum is of (w * (outcome - probability))^2, for the interval.
    """

    def __init__(self, spec: Any) -> None:
        Sums.__init__(self, spec, 3 * spec.n_bins + 1)
        self.n_bins: Index = spec.n_bins

    def bin_of(self, probability: float) -> Index:
        # The edges are the doubles that numpy's linspace gives, as in scikit-learn.
        width: float = 1.0 / self.n_bins
        found: Index = min(int(probability * self.n_bins) + 1, self.n_bins - 1)
        while found and probability <= found * width:
            found -= 1
        return found

    def put(self, truth: float, pred: float, weight: float, sign: Index) -> int:
        at: Index = 3 * self.bin_of(pred)
        gap: float = weight * (truth - pred)
        self.sums.add(at, sign * weight)
        self.sums.add(at + 1, sign * weight * truth)
        self.sums.add(at + 2, sign * weight * pred)
        return self.sums.add(3 * self.n_bins, sign * gap * gap)

    def has(self, truth: float, pred: float, weight: float) -> bool:
        at: Index = 3 * self.bin_of(pred)
        hits = self.sums.exact(at + 1)
        own = hits if truth else self.sums.exact(at) - hits
        return bool(own >= to_exact(weight)) and self.sums.compare(at + 2, weight * pred) >= 0
