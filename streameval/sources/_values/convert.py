"""Columns as a log has them, to columns as a monitor takes them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from streameval.monitor._adapters import STRUCTURED
from streameval.sources._values.aliases import part_of
from streameval.sources._values.collections import CollectionReader
from streameval.sources._values.columns import Column, Conventions
from streameval.sources._values.common import Problems, Read, rows_where
from streameval.sources._values.errors import RowFault, Warn, ignore, quoted
from streameval.sources._values.features import FeatureReader
from streameval.sources._values.numbers import NumberReader
from streameval.sources._values.times import TimeReader
from streameval.sources._values.words import (
    BinaryReader,
    ClassReader,
    SliceReader,
    read_ids,
)

NUMERIC = ("number", "probability", "weight")
FEW_VALUES = ("binary", "class", "slice")

RawColumns = Mapping[str, pa.Array]  # by Column.name; what the log lacks is left out
Casts = Mapping[str, pa.DataType]  # by a kind of column


@dataclass(frozen=True)
class Converted:
    table: pa.Table  # the good rows
    rows: npt.NDArray[np.intp]  # where each of them stood in the input
    refusals: list[RowFault]  # one for each other row, in order


class Converter:
    """Types the batches of one file, and remembers the conventions that it finds there.

    `has_types` says that the format tells text from numbers, as CSV does not.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        conventions: Conventions,
        warn: Warn = ignore,
        *,
        has_types: bool = True,
    ) -> None:
        self._has_types = has_types
        self.times = TimeReader(conventions)
        self._numbers = NumberReader(conventions.decimal, warn)
        self._given = conventions
        self._columns = columns
        self._readers = [self._reader(column, warn) for column in columns]

    @property
    def conventions(self) -> Conventions:
        return replace(self._given, decimal=self._numbers.decimal, date_order=self.times.date_order)

    @property
    def casts(self) -> Casts:
        """Going by the batches so far, the types that Arrow can give text, to the same effect."""
        casts = dict.fromkeys(NUMERIC if self._numbers.decimal == "." else (), pa.float64())
        return casts if self.times.cast is None else casts | {"time": self.times.cast}

    def _reader(self, column: Column, warn: Warn) -> Callable[[pa.Array], Read]:
        if column.kind in NUMERIC:
            return partial(self._numbers, kind=column.kind)
        if column.kind in STRUCTURED:
            return CollectionReader(column, warn)
        if column.kind == "class":
            return ClassReader(column, warn)
        if column.kind == "slice":
            return SliceReader(column, warn)
        if column.kind == "feature":
            return FeatureReader(column, None if self._has_types else self._numbers, warn)
        if column.kind == "time":
            return self.times
        return BinaryReader(column, warn) if column.kind == "binary" else read_ids

    def convert(
        self,
        raw: RawColumns,
        size: int,
        refused: Sequence[RowFault] = (),
        constants: Mapping[str, str | None] | None = None,
    ) -> Converted:
        """`refused` are the rows that were found wanting before they became columns."""
        refusals = {refusal.row: refusal for refusal in refused}
        typed = {}
        read = list(self._read(raw, size, constants))
        gaps = _gaps({column: values for column, _, values, _ in read})
        faulty = {row for column, *_, problems in read if column.takes_turns for row in problems}
        for column, array, values, problems in read:
            for row in rows_where(gaps[column]) if column in gaps else ():
                is_explained = row in problems or (column.takes_turns and row in faulty)
                if not is_explained and row not in refusals:
                    problems[row] = _no_value(column, array[row].as_py())
            for row, reason in problems.items():
                if row not in refusals:
                    refusals[row] = RowFault(row, column.wanted, _value(array, row), reason)
            typed[column.name] = values
        table, rows = pa.table(typed), np.arange(size)
        if refusals:
            rows = np.delete(rows, list(refusals))
            table = table.take(rows)
        return Converted(table, rows, [refusals[row] for row in sorted(refusals)])

    def convert_if_clean(
        self, raw: RawColumns, size: int, constants: Mapping[str, str | None]
    ) -> Converted | None:
        """None at the first sign of a bad row, before any time is spent on describing it."""
        typed = {}
        for column, _, values, problems in self._read(raw, size, constants):
            if problems or (column.required and not column.takes_turns and values.null_count):
                return None
            typed[column] = values
        if _gaps(typed):
            return None
        return Converted(pa.table({c.name: typed[c] for c in typed}), np.arange(size), [])

    def _read(
        self, raw: RawColumns, size: int, constants: Mapping[str, str | None] | None
    ) -> Iterator[tuple[Column, pa.Array, pa.Array, Problems]]:
        """Each column as it stands, as typed, and with what is wrong in it."""
        raw = {**raw, **{name: pa.repeat(v, size) for name, v in (constants or {}).items()}}
        arrays = [_plain(raw.get(column.name), size) for column in self._columns]
        misfits: dict[str, Problems] = {}
        for at, column in enumerate(self._columns):
            if column.part is not None:
                arrays[at], misfits[column.name] = part_of(arrays[at], column)
            if column.kind in NUMERIC:
                self._numbers.learn(arrays[at])
        for column, read, array in zip(self._columns, self._readers, arrays, strict=True):
            values, problems = read(array)
            if column.default is not None:
                values = values.fill_null(column.default)
            yield column, array, values, problems | misfits.get(column.name, {})


def _value(array: pa.Array, row: int) -> object:
    cell = array[row]
    return (cell.cast(pa.string()) if pa.types.is_temporal(array.type) else cell).as_py()


def _gaps(typed: Mapping[Column, pa.Array]) -> dict[Column, pa.Array]:
    """For each column that lacks a required value, a mask of the rows where it does."""
    required = [column for column in typed if column.required]
    gaps = {c: typed[c].is_null() for c in required if typed[c].null_count and not c.takes_turns}
    turns = [column for column in required if column.takes_turns]
    if turns and all(typed[column].null_count for column in turns):
        gaps[turns[0]] = reduce(pc.and_, (typed[column].is_null() for column in turns))
    return {column: mask for column, mask in gaps.items() if pc.any(mask).as_py()}


def _no_value(column: Column, value: object) -> str:
    what = "the value is empty" if value in (None, "") else f"{quoted(value)} is no value"
    if column.takes_turns:
        return f"{what}, and no other model has one in this row. Fill one in."
    empty = " If it has no items, write []." if column.kind in ("set", "list") else ""
    return f"{what}, and every row needs one. Fill it in.{empty}"


def _plain(array: pa.Array | None, size: int) -> pa.Array:
    """One contiguous array, of a type that the readers know."""
    if array is None or array.null_count == size:
        return pa.nulls(size, pa.string())
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array.cast(pa.float64()) if array.type == pa.float16() else array
