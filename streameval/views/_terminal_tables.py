"""Text tables that fit the terminal."""

import math
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_UP, Context
from itertools import chain
from typing import Any

Record = Mapping[str, Any]

_GAP = "  "
_MAX_NAME = 24  # the width of a model's or a slice's name


def _screen_width() -> int:
    return max(40, shutil.get_terminal_size().columns) if sys.stdout.isatty() else 80


def printable(text: str) -> str:
    """Text from a log must not move the cursor or recolour the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def wrapped(text: str) -> str:
    indent = "  " if text.startswith("- ") else ""
    return textwrap.fill(
        printable(text), _screen_width(), subsequent_indent=indent, break_on_hyphens=False
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _short(text: str, most: int = _MAX_NAME) -> str:
    """Long names tend to differ at their ends, so the middle goes."""
    text = printable(text)
    keep = (most - 2) // 2
    short = text
    while _width(short) > most:
        short = f"{text[:keep]}..{text[-keep:]}"
        keep -= 1
    return short


def _number(value: float | None, digits: int) -> str:
    if value is None or math.isnan(value):
        return "-"
    if value and not 10 ** (2 - digits) <= abs(value) < 1e9:
        return f"{value:.{digits - 2}e}"
    return f"{value:.{digits}f}" if abs(value) < 1e4 else f"{value:,.0f}"


def _shown(value: Any) -> str:
    if value is None or isinstance(value, float):
        return _number(value, 6)
    return f"{value:,}" if type(value) is int else printable(str(value))


@dataclass
class _Column:
    title: str
    cells: list[str]
    is_text: bool = False

    def __post_init__(self) -> None:
        self.width = max(map(_width, chain([self.title], self.cells)))

    def padded(self) -> Iterator[str]:
        for cell in chain([self.title, "-" * self.width], self.cells):
            space = " " * (self.width - _width(cell))
            yield cell + space if self.is_text else space + cell


def _room_beside(keys: list[_Column]) -> int:
    return _screen_width() - sum(column.width + len(_GAP) for column in keys)


def _lines(keys: list[_Column], values: list[_Column]) -> Iterator[str]:
    """Value columns that do not fit go on in another table below, beside the same keys."""
    room = _room_beside(keys)
    tables: list[list[_Column]] = [[]]
    for column in values:
        if tables[-1] and sum(c.width + len(_GAP) for c in tables[-1]) + column.width > room:
            tables.append([])
        tables[-1].append(column)
    for number, table in enumerate(tables):
        if number:
            yield ""
        for cells in zip(*(column.padded() for column in keys + table), strict=True):
            yield _GAP.join(cells).rstrip()


def plain_table(titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    columns = [
        _Column(title, [_shown(row[i]) for row in rows], any(type(row[i]) is str for row in rows))
        for i, title in enumerate(titles)
    ]
    return _lines(columns[:1], columns[1:])


@dataclass(slots=True)
class _Line:
    """The rows of one span, model and slice."""

    first: Record
    values: dict[str, float] = field(default_factory=dict)


def layout_rows(rows: Iterable[Record]) -> Iterator[str]:
    """A whole log gets a line for each metric; spans and slices get a column for each."""
    overall: list[Record] = []
    lines: dict[tuple[Any, ...], _Line] = {}
    bound = 0.0
    for row in rows:
        bound = max(bound, row["error_bound"] or 0.0)
        if row["start"] is None and row["by"] is None:
            overall.append(row)
        else:
            key = (row["start"], row["end"], row["model"], row["by"], row["slice"])
            lines.setdefault(key, _Line(row)).values[_metric_name(row)] = row["value"]
    matrices = [row for row in overall if _is_matrix_cell(row)]
    classes = [row for row in overall if row["class"] is not None and not _is_matrix_cell(row)]
    tables = [
        _by_metric([row for row in overall if row["class"] is None]),
        _by_class(classes, "class"),
        _by_class(map(_as_matrix_cell, matrices), "true \\ predicted", absent="0"),
        _by_span(list(lines.values())),
    ]
    is_first = True
    for table in tables:
        if (header := next(table, None)) is not None:
            yield from chain([] if is_first else [""], [header], table)
            is_first = False
    notes = []
    if any(_is_provisional(line.first) for line in lines.values()):
        notes.append("* Provisional: more events or labels may come.")
    if bound:
        rounded_up = Context(prec=2, rounding=ROUND_UP).create_decimal(bound)
        notes.append(f"Sketched values are within {rounded_up:g} of the exact ones.")
    if notes:
        yield ""
        yield from map(wrapped, notes)


def _is_provisional(row: Record) -> bool:
    """A whole log always is, which is not worth a mark."""
    return row["status"] == "provisional" and row["start"] is not None


def _metric_name(row: Record) -> str:
    label = row["class"]
    name = row["metric"].removeprefix("classification_report.")
    return str(name) if label is None else f"{name}[{label}]"


def _interval(row: Record) -> str:
    low, high = _number(row["low"], 4), _number(row["high"], 4)
    return "-" if low == high == "-" else f"{low} to {high}"


def _is_matrix_cell(row: Record) -> bool:
    return row["metric"].startswith("confusion_matrix") and row["class"] is not None


def _as_matrix_cell(row: Record) -> Record:
    true, _, predicted = row["class"].partition(" -> ")
    return {**row, "class": true, "metric": predicted}


def _by_class(rows: Iterable[Record], title: str, absent: str = "-") -> Iterator[str]:
    lines: dict[tuple[str, str], dict[str, float]] = {}
    for row in rows:
        name = row["metric"].removeprefix("classification_report.")
        lines.setdefault((row["model"], str(row["class"])), {})[name] = row["value"]
    if not lines:
        return iter(())
    keys = [_Column(title, [_short(label) for _, label in lines], is_text=True)]
    if len({model for model, _ in lines}) > 1:
        keys.insert(0, _Column("model", [_short(model, 16) for model, _ in lines], is_text=True))
    names = list(dict.fromkeys(name for line in lines.values() for name in line))
    values = []
    for name in sorted(names) if absent == "0" else names:
        found = [line.get(name) for line in lines.values()]
        are_counts = (absent == "0" or name == "support") and not any(v % 1 for v in found if v)
        cells = [
            absent if v is None else f"{v:,.0f}" if are_counts else _number(v, 4) for v in found
        ]
        values.append(_Column(_short(name, 30), cells))
    return _lines(keys, values)


def _by_metric(rows: list[Record]) -> Iterator[str]:
    if not rows:
        return iter(())
    keys = [
        _Column("model", [_short(row["model"]) for row in rows], is_text=True),
        _Column("metric", [_short(row["metric"], 36) for row in rows], is_text=True),
    ]
    values = [
        _Column("value", [_number(row["value"], 6) for row in rows]),
        _Column("95% interval", [_interval(row) for row in rows]),
        _Column("n", [f"{row['n']:,}" for row in rows]),
    ]
    return _lines(keys, values)


def _by_span(lines: list[_Line]) -> Iterator[str]:
    if not lines:
        return iter(())
    rows = [line.first for line in lines]
    keys = []
    if rows[0]["start"] is not None:
        keys.append(_time_column(rows))
    if len({row["model"] for row in rows}) > 1:
        keys.append(_Column("model", [_short(row["model"], 16) for row in rows], is_text=True))
    if columns := {row["by"] for row in rows} - {None}:
        prefix = "{by}=" if len(columns) > 1 else ""
        names = ["(all)" if r["by"] is None else prefix.format(**r) + r["slice"] for r in rows]
        title = "slice" if prefix else _short(columns.pop())
        keys.append(_Column(title, [_short(name) for name in names], is_text=True))
    marks = ["*" if _is_provisional(row) else " " for row in rows]
    marks = marks if "*" in marks else [""] * len(rows)
    keys.append(_Column("n", [f"{r['n']:,}{mark}" for r, mark in zip(rows, marks, strict=True)]))
    room = max(10, _room_beside(keys))
    values = [
        _Column(_short(name, room), [_number(line.values.get(name), 4) for line in lines])
        for name in dict.fromkeys(name for line in lines for name in line.values)
    ]
    return _lines(keys, values)


def _time_column(rows: list[Record]) -> _Column:
    """Starts, cut to what tells them apart. Windows share their first starts, so they show ends."""
    spans = {(row["start"], row["end"]) for row in rows}
    edge = "start" if len({start for start, _ in spans}) == len(spans) else "end"
    if not isinstance(rows[0][edge], str):
        return _Column(f"{edge} (event)", [f"{row[edge]:,}" for row in rows])
    times = {row[edge] for row in rows}
    for size, zeros in ((10, "T00:00:00"), (16, ":00"), (19, ""), (None, "")):
        short = {time[:size] for time in times}
        if len(short) == len(times) and all(time[size:].startswith(zeros) for time in times):
            break
    return _Column(edge, [row[edge][:size].replace("T", " ") for row in rows], is_text=True)
