"""What CSV and JSON Lines have in common: text that is parsed a run of lines at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol

import numpy as np
import pyarrow as pa

from streameval.sources._values.columns import Sources
from streameval.sources._values.convert import Casts, RawColumns
from streameval.sources._values.errors import RowFault

# Arrow gives each thread a block at a time. A longer line may be left to the careful parse.
BLOCK_BYTES = 1 << 20


class After(Enum):
    """What follows a run of text."""

    MORE = "more of the file"
    PAUSE = "nothing yet, but a later run will read what is appended"
    END = "nothing"


@dataclass
class Parsed:
    raw: RawColumns
    size: int  # rows
    used: int  # bytes; the rest is a record that has not ended, unless `is_full`
    lines: Sequence[int] = ()  # where each row starts, from 0; known only to a careful parse
    refused: list[RowFault] = field(default_factory=list)
    last_start: int | None = None  # of the last record; by default that of the last line
    is_full: bool = False  # the parse stopped at `most_rows`


class Syntax(Protocol):
    names: list[str]
    start: int  # where the records begin
    has_header: bool

    def cut(self, data: bytes) -> int:
        """How much of unfinished text can be parsed now."""

    def quick(self, data: bytes, sources: Sources, casts: Casts) -> Parsed | None:
        """Arrow's parse; None wherever it might differ from the careful one.

        It may give a column the type that `casts` has for its kind, in place of text.
        """

    def careful(self, data: bytes, sources: Sources, after: After) -> Parsed:
        """A parse that forgives what it can, and knows the line of every row."""

    def is_cut(self, record: bytes, refusal: RowFault, sources: Sources) -> bool:
        """Whether a last record was refused for what looks like a missing end."""

    def looks_whole(self, data: bytes, sources: Sources) -> bool | None:
        """For a good last line without a line end: yes, no, or None for no telling."""


def arrow_input(data: bytes) -> pa.BufferReader:
    """A copy that Arrow owns: a thread of its own that frees a Python object at exit aborts."""
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return pa.BufferReader(buffer)


def most_rows(sources: Sources) -> int:
    """In one careful parse. A bad row of two bytes takes a kilobyte to describe."""
    return min(100_000, 2_000_000 // max(1, len(sources)) + 1)


def after_last_line_end(data: bytes, end: int | None = None) -> int:
    newline = data.rfind(b"\n", 0, end) + 1
    return max(newline, data.rfind(b"\r", newline, end) + 1)


def whole_lines(data: bytes) -> int:
    """A final CR does not count: its LF may be yet to come."""
    return after_last_line_end(data, len(data) - data.endswith(b"\r"))


def count_line_ends(data: bytes, end: int | None = None) -> int:
    codes = np.frombuffer(data, np.uint8)[:end]
    count = np.count_nonzero(codes == 10)
    if b"\r" in data:
        returns = codes == 13
        count += np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & (codes[1:] == 10))
    return int(count)


def count_lines(data: bytes) -> int:
    """Lines up to the last one that is not empty."""
    tail = data[-256:]
    return count_line_ends(data) - count_line_ends(tail[len(tail.rstrip(b"\r\n")) :]) + 1
