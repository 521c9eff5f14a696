"""CSV and its kin."""

import csv
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.csv as arrow_csv

from streameval.sources._files.header import Header, split_line
from streameval.sources._files.streams import MAX_LINE
from streameval.sources._files.syntax import (
    BLOCK_BYTES,
    After,
    Parsed,
    after_last_line_end,
    arrow_input,
    count_lines,
    most_rows,
    whole_lines,
)
from streameval.sources._values.columns import Sources
from streameval.sources._values.convert import FEW_VALUES, NUMERIC, Casts
from streameval.sources._values.errors import RowFault, Warn, quoted
from streameval.sources._values.words import SLICE_TYPE, truth_of

_TOTALS = re.compile(r"\W*((grand )?totals?|sum|summe|gesamt|average|mean):?(\W|$)", re.IGNORECASE)
_REMARK = re.compile(r"\s*(#|```|\x1a|\(\d+ rows?( affected)?\))")
_NUMBER_START = re.compile(r"[+-]?[\d.,]*([eE][+-]?)?")
_OPEN_QUOTE = 'a quote opens and does not close. Close it, and double any " inside a value.'


class Delimited:
    has_header = True

    def __init__(self, header: Header, warn: Warn) -> None:
        self.names = header.names
        self.start = header.end
        self._header = header
        self._delimiter = header.delimiter
        self._named = max((i + 1 for i, name in enumerate(self.names) if name), default=0)
        self._index = {name: index for index, name in enumerate(self.names)}
        self._repeats: dict[str, list[int]] = {}  # by name, the places before its last
        for index, name in enumerate(self.names):
            if name and index != self._index[name]:
                self._repeats.setdefault(name, []).append(index)
        self._warn = warn
        self._casts_work = True  # until one fails, which costs a second parse
        csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE))

    def cut(self, data: bytes) -> int:
        return whole_lines(data)

    def quick(self, data: bytes, sources: Sources, casts: Casts) -> Parsed | None:
        has_quotes = b'"' in data
        final = _last_filled_line(data)
        if _TOTALS.match(final.decode()) or (has_quotes and self._odd_quotes(data, final)):
            return None
        # Among numbers, a repeated header is refused and so reaches the careful parse anyway.
        if not any(column.kind in NUMERIC for column in sources) and self._header.line in data:
            return None
        fields = {column: str(self._index[name]) for column, name in sources.items()}
        types = {fields[c]: SLICE_TYPE if c.kind in FEW_VALUES else pa.string() for c in fields}
        twins = {str(at): str(last) for at, last in self._twins(sources)}
        types |= {field: types[last] for field, last in twins.items()}
        table = None
        if self._casts_work and casts and not twins and len(types) == len(fields):
            cast = {field: casts.get(column.kind, types[field]) for column, field in fields.items()}
            table = self._read(data, cast, has_quotes)
            self._casts_work = table is not None
        if table is None and (table := self._read(data, types, has_quotes)) is None:
            return None
        if has_quotes and table.num_rows != count_lines(data):
            return None  # Arrow lets a stray quote swallow the next rows
        if not all(table[field].equals(table[last]) for field, last in twins.items()):
            return None
        if all(column.null_count for column in table.columns):
            return None  # there may be rows of bare separators
        return Parsed({c.name: table[field] for c, field in fields.items()}, len(table), len(data))

    def _read(
        self, data: bytes, types: dict[str, pa.DataType], has_quotes: bool
    ) -> pa.Table | None:
        try:
            return arrow_csv.read_csv(
                arrow_input(data),
                arrow_csv.ReadOptions(
                    block_size=BLOCK_BYTES,
                    column_names=[str(index) for index in range(len(self.names))],
                ),
                arrow_csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=has_quotes),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    include_columns=list(types),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None

    def _twins(self, sources: Sources) -> list[tuple[int, int]]:
        """The places of two columns with one name, which must agree if that name is read."""
        names = dict.fromkeys(sources.values())
        return [(at, self._index[name]) for name in names for at in self._repeats.get(name, ())]

    def _odd_quotes(self, data: bytes, final: bytes) -> bool:
        return final.count(b'"') % 2 == 1 or f'{self._delimiter} "'.encode() in data

    def careful(self, data: bytes, sources: Sources, after: After) -> Parsed:
        lines = data.splitlines(keepends=True)
        parsed = Parsed({}, 0, len(data))
        cells: list[tuple[int, list[str]]] = [(self._index[n], []) for n in sources.values()]
        starts: list[int] = []
        width, most, line = len(self.names), most_rows(sources), 0
        blank, twins = [""] * width, self._twins(sources)
        final = -1 if after is After.MORE else count_lines(data.rstrip(b"\r\n\t ,;|")) - 1
        for line, row in self._records(lines, after, parsed):
            if len(starts) == most:
                parsed.used, parsed.is_full = sum(map(len, lines[:line])), True
                break
            if row is None or len(row) != width or len(row[0].strip()) == 0 or line == final:
                if row is not None and self._is_no_record(row, lines[line]):
                    continue
                if row is not None and line == final and self._is_totals(row, sources):
                    self._warn("the last row is taken for a row of totals, and left out.")
                    continue
                if reason := self._fault(row):
                    parsed.refused.append(RowFault(len(starts), None, None, reason))
                    row = blank
            assert row is not None
            if row is not blank and self.names[-1] in row[-1] and self._is_header(row):
                continue
            for at, last in twins:
                if row[at].strip() != row[last].strip():
                    reason = (
                        f"two columns have this name, and one has {quoted(row[at])}, the other "
                        f"{quoted(row[last])}. Rename one."
                    )
                    parsed.refused.append(RowFault(len(starts), self.names[at], None, reason))
            starts.append(line)
            for index, values in cells:
                values.append(row[index])
        parsed.raw = {
            column.name: pa.array(values, pa.string())
            for column, (_, values) in zip(sources, cells, strict=True)
        }
        parsed.size, parsed.lines = len(starts), starts
        parsed.last_start = len(data) - sum(map(len, lines[line:]))
        return parsed

    def _records(
        self, lines: list[bytes], after: After, parsed: Parsed
    ) -> Iterator[tuple[int, list[str] | None]]:
        """Each record with its first line; None for one whose quote never closes."""
        line = 0
        while line < len(lines):
            base = line
            texts = (lines[number].decode() for number in range(base, len(lines)))
            reader = csv.reader(
                texts, delimiter=self._delimiter, skipinitialspace=True, strict=True
            )
            try:
                for row in reader:
                    yield line, row
                    line = base + reader.line_num
            except csv.Error as error:
                if "end of data" in str(error) and self._is_unfinished(lines[line:], after):
                    parsed.used = sum(map(len, lines[:line]))
                    return
                # Each line that the quote ran over stands alone, or each might run as far again.
                for alone in range(line, max(line + 1, base + reader.line_num - 1)):
                    text = lines[alone].decode()
                    yield alone, None if text.count('"') % 2 else split_line(text, self._delimiter)
                line = alone + 1

    def _is_unfinished(self, lines: list[bytes], after: After) -> bool:
        """Whether a quote that is open to the end is half a value, rather than a stray one."""
        if sum(map(len, lines)) > MAX_LINE // 2:
            return False
        separator = self._delimiter.encode()
        swallows_rows = any(line.count(separator) >= self._named - 1 for line in lines[1:])
        return after is not After.END or not swallows_rows

    def _is_header(self, row: list[str]) -> bool:
        """Files joined end to end repeat it."""
        return [cell.strip('\ufeff \t"') for cell in row] == self.names

    def _is_no_record(self, row: list[str], line: bytes) -> bool:
        if not "".join(row).strip():
            return True
        return len(row) != len(self.names) and _REMARK.match(line.decode()) is not None

    def _is_totals(self, row: list[str], sources: Sources) -> bool:
        """In a full row, "average" may well be a class or a slice; and totals have no time."""
        filled = [index for index, cell in enumerate(row) if cell.strip()]
        word = row[filled[0]].strip()
        if not _TOTALS.fullmatch(word):
            return False
        kinds = {self._index[name]: column.kind for column, name in sources.items()}
        is_full = len(row) == len(self.names) and kinds.keys() <= set(filled)
        if not is_full or kinds.get(filled[0]) in ("time", "binary"):
            return True
        if "time" in kinds.values():
            return False
        labels = [row[index].strip() for index, kind in kinds.items() if kind == "binary"]
        is_event = kinds.get(filled[0]) == "class" or any(
            truth_of(v[:20]) is not None for v in labels
        )
        return not is_event or "total" in word.lower()

    def _fault(self, row: list[str] | None) -> str | None:
        if row is None:
            return _OPEN_QUOTE
        if len(row) >= self._named and not "".join(row[len(self.names) :]).strip():
            return None
        remedy = (
            f"Put quotes around values that contain {self._delimiter!r}. If rows start with "
            "their names, as R writes them, name that column too."
            if len(row) > len(self.names)
            else "Give every row every field, even if empty, or remove the line."
        )
        return f"the header has {len(self.names)} fields and this row has {len(row)}. {remedy}"

    def is_cut(self, record: bytes, refusal: RowFault, sources: Sources) -> bool:
        row = split_line(record.decode(), self._delimiter)
        if refusal.column is None:
            return len(row) < len(self.names)
        for column, name in sources.items():
            if column.wanted == refusal.column and name == self.names[-1]:
                value = row[-1].strip().lower()
                if column.kind in NUMERIC:
                    return _NUMBER_START.fullmatch(value) is not None
                words = ("true", "false", "yes", "null", "none", "-1", "1.0", "0.0")
                return column.kind == "time" or any(word.startswith(value) for word in words)
        return False

    def looks_whole(self, data: bytes, sources: Sources) -> bool | None:
        *earlier, final = (
            len(line.rpartition(self._delimiter.encode())[2])
            for line in data[-20_000:].splitlines()
            if line
        )
        if len(earlier) >= 20 and set(earlier[1:]) == {final}:
            return True
        if data.endswith(b'"'):  # perhaps the first of a doubled pair
            return None
        is_read = self.names[-1] in sources.values()
        return False if is_read and len(earlier) >= 20 and final < min(earlier[1:]) else None


def _last_filled_line(data: bytes) -> bytes:
    end = data[-256:]
    blank = len(end) - len(end.rstrip()) if end.strip() else len(data) - len(data.rstrip())
    return data[after_last_line_end(data, len(data) - blank) :]
