"""Confusion counts as each class sees them, and the sampling variance of any formula over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, starmap
from typing import Any, NamedTuple, TypeAlias

from streameval.accumulators._binary import BinaryCounts
from streameval.accumulators._class_counts import ClassCounts
from streameval.accumulators._classes import in_order
from streameval.accumulators._exact import UNIT, divide

# True positives, false positives, false negatives, true negatives.
Counts: TypeAlias = tuple[float, float, float, float]
# Formulas are differentiated by complex step: exact to rounding, and one evaluation a count.
_STEP = 1e-40


class MatrixEntry(NamedTuple):
    true: int
    predicted: int
    weight: float
    square: float


@dataclass
class ConfusionCounts:
    """Each class's four counts, and their sums of squared weights, in the order of `classes`.

    Weighted counts are in units of `scale`, so that their products stay in range.
    """

    classes: list[Any]
    counts: list[Counts]
    squares: list[Counts]
    scale: float
    _sums: Iterable[tuple[Any, tuple[int, int]]]  # by pair of classes; it is read once
    _divisor: int

    @cached_property
    def cells(self) -> list[MatrixEntry]:
        place, divisor = {label: at for at, label in enumerate(self.classes)}, self._divisor
        return sorted(
            MatrixEntry(
                place[true], place[predicted], weight / divisor, square / (divisor * divisor)
            )
            for (true, predicted), (weight, square) in self._sums
        )


def positive_counts(accumulator: BinaryCounts) -> Counts:
    weight = accumulator.cells.weight
    return weight(3), weight(1), weight(2), weight(0)


def positive_squares(accumulator: BinaryCounts) -> Counts:
    square = accumulator.cells.square
    return square(3), square(1), square(2), square(0)


def confusion_counts(accumulator: Any, both_sides: bool = False) -> ConfusionCounts:
    """With `both_sides`, counts of two classes list both, though events have had only one."""
    if isinstance(accumulator, ClassCounts) and not accumulator.weighted:
        return _whole_counts(accumulator)
    sums, unit = _cell_sums(accumulator)
    classes = in_order({label for pair in sums for label in pair})
    if both_sides and sums and isinstance(accumulator, BinaryCounts):
        classes = in_order(_sides(accumulator))
    place = {label: at for at, label in enumerate(classes)}
    total = sum(weight for weight, _ in sums.values())
    scale = 1 if unit == 1 else 1 << total.bit_length()
    margins = []
    # Weights of 1 are their own squares.
    for which, divisor in enumerate((scale,) if unit == 1 else (scale, scale * scale)):
        hits, truths, guesses = [0] * len(classes), [0] * len(classes), [0] * len(classes)
        for (true, predicted), cell in sums.items():
            truths[place[true]] += cell[which]
            guesses[place[predicted]] += cell[which]
            if true == predicted:
                hits[place[true]] = cell[which]
        whole = sum(truths)
        margins.append(
            [
                (
                    hit / divisor,
                    (guess - hit) / divisor,
                    (truth - hit) / divisor,
                    (whole - truth - guess + hit) / divisor,
                )
                for hit, truth, guess in zip(hits, truths, guesses, strict=True)
            ]
        )
    return ConfusionCounts(
        classes, margins[0], margins[-1], divide(scale, unit), sums.items(), scale
    )


def _whole_counts(accumulator: ClassCounts) -> ConfusionCounts:
    """With no weights, the counts of thousands of classes are summed in one pass."""
    classes, units = in_order(accumulator.uses), accumulator.unit_counts()
    hits, truths, guesses = accumulator.margins({label: at for at, label in enumerate(classes)})
    four = hits, guesses - hits, truths - hits, accumulator.n - truths - guesses + hits
    counts: list[Any] = list(zip(*(column.astype(float).tolist() for column in four), strict=True))

    def sums() -> Iterator[tuple[Any, tuple[int, int]]]:
        yield from ((pair, (count, count)) for pair, count in units.items())

    return ConfusionCounts(classes, counts, counts, 1.0, sums(), 1)


def _sides(counts: BinaryCounts) -> tuple[Any, Any]:
    positive = counts.pos_label
    return (0, 1) if positive is None else (f"not {positive}", positive)


def _cell_sums(accumulator: Any) -> tuple[dict[Any, tuple[int, int]], int]:
    """Each cell's weight and squared weight, as integer multiples of 1/unit and 1/unit^2."""
    if isinstance(accumulator, BinaryCounts):
        sides, cells = _sides(accumulator), accumulator.cells
        pairs = [(sides[cell >> 1], sides[cell & 1]) for cell in range(4)]
        units = {pair: cells.unit_events(cell) for cell, pair in enumerate(pairs)}
        units = {pair: count for pair, count in units.items() if count}
        weighted = [(pair, cells.weighted, 3 * cell) for cell, pair in enumerate(pairs)]
        weighted = [cell for cell in weighted if cell[1] is not None and cell[1].value(cell[2])]
    else:
        units = accumulator.units
        weighted = [(pair, sums, 0) for pair, sums in accumulator.weighted.items()]
    if not weighted:
        return {pair: (count, count) for pair, count in units.items()}, 1
    found = {pair: (count * UNIT, count * UNIT * UNIT) for pair, count in units.items()}
    for pair, sums, at in weighted:
        weight, square = found.get(pair, (0, 0))
        found[pair] = weight + sums.exact(at), square + sums.exact(at + 1) * UNIT
    return found, UNIT


def _nudged(counts: Counts, step: float) -> list[tuple[Any, ...]]:
    tp, fp, fn, tn = counts
    return [
        (complex(tp, step), fp, fn, tn),
        (tp, complex(fp, step), fn, tn),
        (tp, fp, complex(fn, step), tn),
        (tp, fp, fn, complex(tn, step)),
    ]


def class_variance(formula: Callable[..., Any], counts: Counts, squares: Counts) -> float:
    """The delta method for a formula over one class's counts."""
    step = max(_STEP * sum(counts), 1e-300)
    variance = 0.0
    for nudged, square in zip(_nudged(counts, step), squares, strict=True):
        if square:
            slope = formula(*nudged).imag / step
            variance += square * slope * slope
    return variance


def summed(terms: Callable[..., Sequence[Any]], counts: list[Counts]) -> list[Any]:
    flat = list(chain.from_iterable(starmap(terms, counts)))
    width = len(flat) // len(counts) if counts else 0
    return [sum(flat[at::width]) for at in range(width)]


def slopes_by_count(
    terms: Callable[..., Sequence[Any]], combine: Callable[..., Any], counts: list[Counts]
) -> list[list[float]]:
    """The derivative of `combine` by each class's four counts; 0 where a count is 0."""
    totals = summed(terms, counts)

    def slope(nudged: tuple[Any, ...]) -> float:
        moved = zip(totals, terms(*nudged), strict=True)
        return float(combine(*(complex(total, term.imag) for total, term in moved)).imag / _STEP)

    return [
        [
            slope(nudged) if count else 0.0
            for nudged, count in zip(_nudged(four, _STEP), four, strict=True)
        ]
        for four in counts
    ]


def matrix_variance(
    terms: Callable[..., Sequence[Any]], combine: Callable[..., Any], found: ConfusionCounts
) -> float:
    """The delta method for `combine` of the sums, over classes, of `terms`."""
    slopes = slopes_by_count(terms, combine, found.counts)
    all_negative = sum(slope[3] for slope in slopes)
    variance = 0.0
    for true, predicted, _, square in found.cells:
        own, other = slopes[true], slopes[predicted]
        slope = all_negative - own[3] + (own[0] if own is other else own[2] + other[1] - other[3])
        variance += square * slope * slope
    return float(variance)
