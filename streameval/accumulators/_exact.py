"""Sums of doubles with no rounding, so that order never matters and subtraction leaves no trace."""

from __future__ import annotations

from array import array
from typing import Any

import cython
import numpy as np

from streameval.accumulators._errors import damaged
from streameval.accumulators._event import MAX_WEIGHT
from streameval.accumulators._wire import ByteReader, ByteWriter

if not cython.compiled:
    from streameval.accumulators._interpreted import (
        DoubleColumn,
        Index,
        Int64,
        Word,
        bits_of,
        plain,
    )

# Every double is a whole multiple of 2**-1074, so exact sums are integers in that unit.
UNIT = int("1" + "0" * 1074, 2)
_LIMBS = 70
_LARGEST_TOTAL_BITS = 32 * _LIMBS - 64


def to_exact(value: Any) -> Any:
    numerator, denominator = float(value).as_integer_ratio()
    return numerator * (UNIT // denominator)


def divide(numerator: Any, denominator: Any) -> float:
    """The correctly rounded ratio of two integers; NaN where there is none."""
    if not denominator:
        return float("nan")
    try:
        return float(numerator / denominator)
    except OverflowError:
        return float("inf" if (numerator > 0) == (denominator > 0) else "-inf")


def squares_fit(weights: Any, squares: Any) -> Any:
    """Squares sum to at most the square of the sum, give or take rounding among denormals."""
    return 0 <= squares * UNIT <= 4 * weights * weights


def within_limits(weights: float, squares: float, events: float) -> Any:
    """The limits grow with the events, so that a merge of possible cells is a possible cell."""
    most: float = 2.0 * MAX_WEIGHT
    return 0 <= weights <= most * events and squares <= most * most * events


class LongSum:
    """A fixed-point number wide enough for any sum of doubles, in 32-bit limbs with lazy carry."""

    def __init__(self) -> None:
        self.limbs = array("q", bytes(8 * _LIMBS))
        self.pending = 0

    def add(self, term: float) -> int:
        bits: Word = bits_of(term)
        sign: Int64 = -1 if bits >> 63 else 1
        exponent: Index = (bits >> 52) & 2047
        mantissa: Word = bits ^ ((bits >> 52) << 52)
        one: Word = 1
        if exponent:
            mantissa |= one << 52
            exponent -= 1
        limb: Index = exponent >> 5
        shift: Index = exponent & 31
        upper: Int64 = mantissa >> (32 - shift)
        lower: Int64 = (mantissa & ((one << (32 - shift)) - 1)) << shift
        self.limbs[limb] += sign * lower
        self.limbs[limb + 1] += sign * (upper - ((upper >> 32) << 32))
        self.limbs[limb + 2] += sign * (upper >> 32)
        self.pending += 1
        if self.pending >> 29:
            self.assign(self.total())
        return 0

    def total(self) -> Any:
        total: Any = 0
        limb: Index
        for limb in range(len(self.limbs) - 1, -1, -1):
            total = (total << 32) + self.limbs[limb]
        return total

    def assign(self, total: Any) -> int:
        limb: Index
        last: Index = len(self.limbs) - 1
        for limb in range(last):
            self.limbs[limb] = total & 0xFFFFFFFF
            total >>= 32
        self.limbs[last] = total
        self.pending = 0
        return 0


class ExactSums:
    """A row of exact sums. Each is two doubles, and a LongSum for the rare bits that they miss.

    `add_weight` treats three neighbours as one cell: weights, squared weights, and events.
    """

    spills: Any

    def __init__(self, size: Index) -> None:
        self.size = size
        self.pairs = array("d", bytes(16 * size))
        self.spills = None

    def add(self, at: Index, term: float) -> int:
        return self.add_inline(at, term)

    def add_with_square(self, at: Index, term: float) -> int:
        self.add_inline(at, term)
        return self.add_inline(at + 1, term * term)

    def add_inline(self, at: Index, term: float) -> int:
        if abs(term) > 1e280:
            return self.add_long(at, term)
        # Knuth's two-sum, twice: what the first addition rounds away goes into the second.
        high: float = self.pairs[2 * at]
        low: float = self.pairs[2 * at + 1]
        total: float = high + term
        taken: float = total - high
        error: float = (high - (total - taken)) + (term - taken)
        self.pairs[2 * at] = total
        total = low + error
        taken = total - low
        error = (low - (total - taken)) + (error - taken)
        self.pairs[2 * at + 1] = total
        return self.add_long(at, error) if error != 0.0 else 0

    def add_long(self, at: Index, term: float) -> int:
        return self.spill(at).add(term)

    def spill(self, at: Index) -> LongSum:
        if self.spills is None:
            self.spills = {}
        found: LongSum = self.spills.get(at)
        if found is None:
            found = self.spills[at] = LongSum()
        return found

    def exact(self, at: Index) -> Any:
        """The sum, as an integer count of 1 / UNIT."""
        total = to_exact(self.pairs[2 * at]) + to_exact(self.pairs[2 * at + 1])
        if self.spills is not None and at in self.spills:
            total += self.spill(at).total()
        return total

    def value(self, at: Index) -> float:
        """The sum, correctly rounded."""
        if self.spills is not None and at in self.spills:
            return divide(self.exact(at), UNIT)
        return self.pairs[2 * at] + self.pairs[2 * at + 1]

    def compare(self, at: Index, term: float) -> int:
        """The sign of the sum less `term`."""
        gap: Any = self.value(at) - term
        if gap == 0:
            gap = self.exact(at) - to_exact(term)
        return 1 if gap > 0 else -1 if gap < 0 else 0

    def add_from(self, at: Index, other: ExactSums, source: Index) -> int:
        if self.pairs[2 * at] == 0.0 and self.pairs[2 * at + 1] == 0.0:
            self.pairs[2 * at] = other.pairs[2 * source]
            self.pairs[2 * at + 1] = other.pairs[2 * source + 1]
        else:
            self.add_inline(at, other.pairs[2 * source])
            self.add_inline(at, other.pairs[2 * source + 1])
        if other.spills is not None and source in other.spills:
            self.spill(at).assign(self.spill(at).total() + other.spill(source).total())
        return 0

    def absorb(self, other: ExactSums) -> None:
        at: Index
        for at in range(self.size):
            self.add_from(at, other, at)

    def add_weight(self, at: Index, weight: float, sign: Index) -> int:
        self.add_inline(at, sign * weight)
        self.add_inline(at + 1, sign * (weight * weight))
        return self.add_inline(at + 2, sign)

    def add_weights(self, at: Index, column: Any) -> None:
        row: Index
        weights: DoubleColumn = plain(column)
        for row in range(len(weights)):
            self.add_weight(at, weights[row], 1)

    def holds_weight(self, at: Index, weight: float) -> bool:
        events: float = self.value(at + 2)
        if events == 1.0:
            return self.compare(at, weight) == 0 and self.compare(at + 1, weight * weight) == 0
        return (
            events > 1.0
            and self.compare(at, weight) > 0
            and within_limits(
                self.value(at) - weight, self.value(at + 1) - weight * weight, events - 1.0
            )
            and squares_fit(
                self.exact(at) - to_exact(weight), self.exact(at + 1) - to_exact(weight * weight)
            )
        )

    def events_in(self, at: Index) -> Any:
        """The events of a cell that has just been read, once it is seen to be a possible cell."""
        weight, events = self.value(at), self.value(at + 2)
        if not (0 <= events < 9e15 and events == int(events) and (weight > 0) == (events > 0)):
            raise damaged("weights do not match their events")
        in_range = within_limits(weight, self.value(at + 1), events)
        if not (in_range and squares_fit(self.exact(at), self.exact(at + 1))):
            raise damaged("weights are out of range")
        return int(events)

    def check_terms(self, terms: Any) -> None:
        """Refuse sums just read that so many doubles could not add up to."""
        at: Index
        for at in range(self.size):
            size: float = abs(self.value(at))
            if size and (not terms or (size > 1e300 and abs(self.exact(at)) >> 2098 >= terms)):
                raise damaged("a sum is too large for its events")

    def values(self) -> Any:
        pairs = np.asarray(self.pairs)
        totals = pairs[0::2] + pairs[1::2]
        for at in self.spills or ():
            totals[at] = self.value(at)
        return totals

    def write_one(self, writer: ByteWriter, at: Index) -> int:
        """Equal sums give equal bytes: 0 to 2 doubles, largest first, or else one long integer."""
        high: float = self.pairs[2 * at]
        low: float = self.pairs[2 * at + 1]
        first: float = high + low
        taken: float = first - high
        second: float = (high - (first - taken)) + (low - taken)
        if self.spills is not None and at in self.spills:
            total = self.exact(at)
            first = divide(total, UNIT)
            rest = total - to_exact(first) if abs(first) < 1e300 else None
            second = 0.0 if rest is None else divide(rest, UNIT)
            if rest != to_exact(second):
                zeros = (total & -total).bit_length() - 1
                total >>= zeros
                writer.count(3)
                writer.count(zeros)
                size = total.bit_length() // 8 + 1
                return writer.blob(total.to_bytes(size, "little", signed=True))
        writer.count(2 if second != 0.0 else 1 if first != 0.0 else 0)
        if first != 0.0:
            writer.number(first)
        if second != 0.0:
            writer.number(second)
        return 0

    def read_one(self, reader: ByteReader, at: Index) -> int:
        form: Int64 = reader.count()
        if form < 3:
            for _ in range(form):
                self.add(at, reader.number())
            return 0
        zeros = reader.count()
        total: Any = int.from_bytes(reader.blob(), "little", signed=True)
        if form > 3 or total.bit_length() + zeros > _LARGEST_TOTAL_BITS:
            raise damaged("a sum is too large")
        return self.spill(at).assign(total << zeros)

    def write(self, writer: ByteWriter) -> None:
        at: Index
        for at in range(self.size):
            self.write_one(writer, at)

    def read(self, reader: ByteReader) -> None:
        at: Index
        for at in range(self.size):
            self.read_one(reader, at)

    def nbytes(self) -> int:
        return 550 + 16 * self.size + 1200 * len(self.spills or ())
