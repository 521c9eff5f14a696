"""JSON Lines; also one JSON array of objects, and objects printed over several lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from sys import intern

import pyarrow as pa
import pyarrow.json as arrow_json

from streameval.sources._files.streams import MAX_LINE
from streameval.sources._files.syntax import (
    BLOCK_BYTES,
    After,
    Parsed,
    arrow_input,
    count_lines,
    most_rows,
    whole_lines,
)
from streameval.sources._json.records import columns_of, names_in
from streameval.sources._values.columns import Column, Sources, fold_name
from streameval.sources._values.convert import NUMERIC, Casts
from streameval.sources._values.errors import RowFault

_OPENING = re.compile(rb"(?:\s|(?://|#|```)[^\r\n]*+)*+(\[\s*)?(?=\{\s*(?:[\"'}]|$))")
_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1e]|(?://|#|```)[^\r\n]*+)*+")
_BETWEEN_ITEMS = re.compile(r"(?:[\s,\[\]]|(?://|#|```)[^\r\n]*+)*+")
_LIST_OF_LISTS = re.compile(rb"\s*\[\s*\[\s*(?![\s{]|[A-Za-z][^\n]*\]\])")
_BY_COLUMN = re.compile(rb'\s*\{\s*"[^"]*"\s*:\s*(?:\{\s*"[^"]*"\s*:|\[)')
_FAR_IN = 1 << 14  # characters

_decode = json.JSONDecoder(strict=False).raw_decode


class _Broken:
    """Stands in for a record that is not JSON."""

    def __init__(self, error: Exception) -> None:
        what = error.msg if isinstance(error, json.JSONDecodeError) else "too deep or too long"
        where = f" at character {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
        self.reason = (
            f"not valid JSON ({what.removesuffix(' at')}{where}). "
            'Write one object a line, as in {"label": 1, "score": 0.9}.'
        )


def is_json(start: bytes) -> bool:
    return _OPENING.match(start) is not None


def other_shape(start: bytes) -> str | None:
    """What a file holds, if it is one JSON value that is no list of events."""
    if _LIST_OF_LISTS.match(start) and not start.partition(b"{")[1]:
        return "lists inside a list"
    if not _BY_COLUMN.match(start):
        return None
    text = start.decode(errors="ignore").strip()
    try:
        whole, end = _decode(text)
    except (ValueError, RecursionError):  # only its start is at hand: look for numbered rows
        is_numbered = re.match(r'[^:]*:\s*\{(\s*"\d+"\s*:[^,{}]*,){1000}', text)
        return "an object for each column" if is_numbered else None
    kinds = set(map(type, whole.values()))
    if end < len(text) or len(whole) < 2 or not kinds <= {dict, list}:
        return None
    if "data" in whole and whole.keys() & {"columns", "schema"}:
        return "its rows under the key 'data'"
    if kinds == {dict} and len(set(map(tuple, whole.values()))) == 1:
        return "an object for each column, or for each numbered row"
    return None


class JsonLines:
    start = 0
    has_header = False

    def __init__(self, start: bytes) -> None:
        opening = _OPENING.match(start)
        assert opening is not None
        first = start[opening.end() :][:MAX_LINE].splitlines()[0].strip()
        self._by_line = opening[1] is None and first != b"{"
        self._between = _BETWEEN if self._by_line else _BETWEEN_ITEMS
        sample = islice(self._records(start, Parsed({}, 0, 0)), 2000)
        self.names = names_in(record for _, record in sample)
        self._types: dict[str, pa.DataType] = {}

    def cut(self, data: bytes) -> int:
        return whole_lines(data) if self._by_line else data.rfind(b"}") + 1

    def quick(self, data: bytes, sources: Sources, casts: Casts) -> Parsed | None:
        if not (self._by_line and data.startswith(b"{")) or any("." in n for n in sources.values()):
            return None
        rows = count_lines(data)
        if rows * len(sources) > len(data):  # mostly gaps, which Arrow would hold all at once
            return None
        self.careful(data[: whole_lines(data[:10_000])], sources, After.MORE)  # learns the types
        types = {name: self._type(column) for column, name in sources.items()}
        try:
            table = arrow_json.read_json(
                arrow_input(data),
                arrow_json.ReadOptions(block_size=BLOCK_BYTES),
                arrow_json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except pa.ArrowInvalid:
            return None
        gaps = [json.dumps(name).encode() for name in types if table[name].null_count]
        if table.num_rows != rows or (gaps and _spelt_otherwise(data, gaps)):
            return None
        return Parsed({c.name: table[name] for c, name in sources.items()}, len(table), len(data))

    def _type(self, column: Column) -> pa.DataType:
        seen = self._types.get(column.name, pa.string())
        return pa.float64() if column.kind in (*NUMERIC, "feature") and seen == pa.int64() else seen

    def careful(self, data: bytes, sources: Sources, after: After) -> Parsed:
        parsed = Parsed({}, 0, len(data))
        keys = _Keys(sources)
        lines: list[int] = []
        records: list[object] = []
        broken: list[RowFault] = []
        for line, record in self._records(data, parsed, most_rows(sources)):
            if isinstance(record, _Broken):
                broken.append(RowFault(len(lines), None, None, record.reason))
            lines.append(line)
            records.append(keys.only_wanted(record))
        raw, refused = columns_of(records, list(sources))
        self._types |= {
            name: array.type
            for name, array in raw.items()
            if array.null_count < len(array) and not pa.types.is_struct(array.type)
        }
        return replace(parsed, raw=raw, size=len(lines), lines=lines, refused=refused + broken)

    def _records(
        self, data: bytes, parsed: Parsed, most: int = MAX_LINE
    ) -> Iterator[tuple[int, object]]:
        """Each record with its line. Where they stop short of the end, `parsed` is told."""
        if self._by_line:
            return self._lines(data, parsed, most)
        return self._items(data.decode(errors="ignore"), parsed, most)

    def _lines(self, data: bytes, parsed: Parsed, most: int) -> Iterator[tuple[int, object]]:
        lines = data.splitlines(keepends=True)
        for number, line in enumerate(lines):
            text = line.rstrip(b"\r\n").decode(errors="ignore")
            at = 0 if text.startswith("{") else self._skip(text, 0)
            while at < len(text):
                if (most := most - 1) < 0:
                    parsed.used = sum(map(len, lines[:number])) + len(text[:at].encode())
                    parsed.is_full = True
                    return
                try:
                    record, at = _decode(text, at)
                except (ValueError, RecursionError) as error:
                    record, at = _Broken(error), len(text)
                yield number, record
                at = at if at == len(text) else self._skip(text, at)

    def _items(self, text: str, parsed: Parsed, most: int) -> Iterator[tuple[int, object]]:
        line = counted = 0
        at = self._skip(text, 0)
        while at < len(text):
            line += text.count("\n", counted, at)
            counted = at
            if (most := most - 1) < 0:
                parsed.is_full = True
                break
            try:
                record, at = _decode(text, at)
            except (ValueError, RecursionError) as error:
                if len(text) - at <= MAX_LINE // 8 and _breaks_off(text, error):
                    break
                if at > _FAR_IN:  # each error counts the lines before it
                    text, at, counted = text[at:], 0, 0
                record, at = _Broken(error), text.find("}", at) + 1 or len(text)
            yield line, record
            at = self._skip(text, at)
        parsed.used -= len(text[at:].encode())

    def _skip(self, text: str, at: int) -> int:
        match = self._between.match(text, at)
        return match.end() if match else at

    def is_cut(self, record: bytes, refusal: RowFault, sources: Sources) -> bool:
        is_open = record.count(b"{") > record.count(b"}")
        return self._by_line and refusal.column is None and is_open

    def looks_whole(self, data: bytes, sources: Sources) -> bool | None:
        return True


class _Keys:
    """Drops the keys that no column reads: decoded, they take many times the room of their text."""

    def __init__(self, sources: Sources) -> None:
        self._wanted = {fold_name(column.wanted) for column in sources}
        self._wanted |= {name.partition(".")[0] for name in self._wanted}

    def only_wanted(self, record: object) -> object:
        if not isinstance(record, dict):
            return record
        return {intern(k): v for k, v in record.items() if fold_name(k) in self._wanted}


def _breaks_off(text: str, error: Exception) -> bool:
    """Whether the text ends inside an object that is sound so far."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated") or text.find("}", error.pos) < 0


def _spelt_otherwise(data: bytes, keys: list[bytes]) -> bool:
    """Whether some row may have "Label" where the others have "label"."""
    lower = data.lower()
    return any(lower.count(key.lower()) != data.count(key) for key in keys)
