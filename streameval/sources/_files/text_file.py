"""One text log, read in batches from a position."""

import re
import zlib
from collections.abc import Collection, Iterator

from streameval.sources._files.batch import LogBatch, Position
from streameval.sources._files.delimited import Delimited
from streameval.sources._files.header import find_header
from streameval.sources._files.json_lines import JsonLines, is_json, other_shape
from streameval.sources._files.lines import Lines
from streameval.sources._files.locations import Location
from streameval.sources._files.positions import HEAD_SIZE, changed, head_of
from streameval.sources._files.streams import MAX_LINE, TextStream
from streameval.sources._files.syntax import (
    After,
    Parsed,
    Syntax,
    after_last_line_end,
    count_line_ends,
    whole_lines,
)
from streameval.sources._values.columns import Conventions, Sources
from streameval.sources._values.convert import Converted, Converter, RawColumns
from streameval.sources._values.errors import LogError, Warn

_BATCH_ROWS = 200_000  # a monitor's memory goes by rows, however short they are
_MOST_COLUMNS = 100_000
_FIRST_READ = 8 * HEAD_SIZE  # holds the header and a sample of the rows


class EmptyFile(LogError):
    """Among other files, it is passed over."""


class TextFile:
    def __init__(
        self, location: Location, expected: Collection[str], conventions: Conventions, warn: Warn
    ) -> None:
        self._stream = TextStream(location, conventions.encoding, warn)
        self.name = self._stream.name
        self._warn = warn
        try:
            self._buffer = self._stream.read(_FIRST_READ)
            self._syntax = self._recognise(expected, conventions.delimiter)
        except BaseException:
            self.close()
            raise
        self.start = self._buffer[:HEAD_SIZE]
        self.names = list(dict.fromkeys(self._syntax.names))  # it checks that repeated ones agree
        self.has_header = self._syntax.has_header
        self._offset = self._crc = 0
        self._line = 1
        self._resumable = self._is_behind = self._is_messy = False

    def close(self) -> None:
        self._stream.close()

    def _recognise(self, expected: Collection[str], delimiter: str | None) -> Syntax:
        if shape := other_shape(self._buffer):
            raise LogError(
                f"{self.name} is JSON with {shape}, and a log has one object for each event. "
                'From pandas, write it with to_json(orient="records", lines=True).'
            )
        if not self._buffer.strip(b" \t\r\n[]"):
            if not self._stream.ended:
                raise LogError(f"{self.name} starts with a long blank stretch. Remove that.")
            raise EmptyFile(f"{self.name} is empty. Check the export that wrote it.")
        while (
            not is_json(self._buffer) and not self._stream.ended and not whole_lines(self._buffer)
        ):
            self._read(MAX_LINE)
        if is_json(self._buffer):
            while not (syntax := JsonLines(self._buffer)).names and self._may_read_on():
                self._read(len(self._buffer))  # the first record is a long one
            return syntax
        if re.search(rb"[\x00-\x08\x0e-\x19]", self._buffer[:200].splitlines()[0]):
            raise LogError(f"{self.name} is not text. Give CSV, JSON Lines or Parquet.")
        header = find_header(self._buffer, expected, delimiter)
        if not 0 < len(header.names) <= _MOST_COLUMNS:
            raise LogError(
                f"{self.name} has no header of 1 to {_MOST_COLUMNS:,} columns. "
                "Name the columns in its first line."
            )
        return Delimited(header, lambda message: self._warn(f"{self.name}: {message}"))

    def _may_read_on(self) -> bool:
        return not self._stream.ended and len(self._buffer) <= MAX_LINE

    def _read(self, size: int, line: int = 1) -> None:
        if len(self._buffer) > MAX_LINE:
            raise LogError(
                f"{self.name}, line {line}: the line is longer than {MAX_LINE >> 20} MiB. "
                "Write one event a line, and leave bulky columns out."
            )
        self._buffer += self._stream.read(size)

    def _take(self, size: int) -> None:
        whole, self._buffer = self._buffer, self._buffer[size:]
        taken = memoryview(whole)[:size]
        self._offset += len(taken)
        self._line += count_line_ends(whole, len(taken))
        if self._resumable:
            self._crc = zlib.crc32(taken, self._crc)

    def _resume(self, position: Position, batch_bytes: int) -> None:
        while True:
            self._take(position["offset"] - self._offset)
            if self._buffer or self._stream.ended:
                break
            self._read(batch_bytes)
        if self._offset < position["offset"]:
            raise changed(self.name, "has become shorter")
        if self._crc != position["crc"]:
            raise changed(self.name)
        self._line = position["line"]
        if position["open"] and self.has_header and self._buffer[:1] not in b"\r\n":
            raise changed(self.name, f"has had its line {self._line} lengthened")

    def _runs(self, batch_bytes: int) -> Iterator[tuple[bytes, After]]:
        """Runs of lines, and what follows each. The caller hands its parse to `_move_past`."""
        ending = After.PAUSE if self._resumable and self._stream.may_grow else After.END
        while True:
            self._is_behind = False
            if self._stream.ended:
                yield self._buffer, ending
            elif self._buffer.isspace():  # gigabytes of it fit in a small compressed file
                self._take(whole_lines(self._buffer))
            elif size := self._syntax.cut(self._buffer):
                yield self._buffer[:size], After.MORE
            if not self._is_behind:
                if self._stream.ended:
                    return
                self._read(batch_bytes, self._line)

    def _move_past(self, parsed: Parsed) -> None:
        self._take(parsed.used)
        self._is_behind = parsed.is_full

    def sample(self, sources: Sources) -> RawColumns:
        data = self._buffer[self._syntax.start :]
        if self._stream.ended:
            return self._untyped(data, sources, After.END).raw
        return self._untyped(data[: self._syntax.cut(data)], sources, After.MORE).raw

    def raw(self, sources: Sources) -> Iterator[RawColumns]:
        self._take(self._syntax.start)
        for data, after in self._runs(MAX_LINE):
            parsed = self._untyped(data, sources, after)
            self._move_past(parsed)
            yield parsed.raw

    def _untyped(self, data: bytes, sources: Sources, after: After) -> Parsed:
        return self._syntax.quick(data, sources, {}) or self._syntax.careful(data, sources, after)

    def batches(
        self,
        sources: Sources,
        constants: dict[str, str | None],
        converter: Converter,
        batch_bytes: int,
        resume: Position | None,
        resumable: bool,
    ) -> Iterator[LogBatch]:
        self._resumable = resumable
        if resume is None:
            self._take(self._syntax.start)
        else:
            self._resume(resume, batch_bytes)
        line_bytes = len(self.start) // (count_line_ends(self.start) + 1) + 1
        for run, after in self._runs(min(batch_bytes, _BATCH_ROWS * line_bytes)):
            data = run
            parsed, converted = self._parse(data, after, sources, constants, converter)
            if is_last := after is not After.MORE and not parsed.is_full:
                if (whole := self._whole_part(data, after, parsed, converted, sources)) < len(data):
                    data = data[:whole]
                    parsed, converted = self._parse(data, after, sources, constants, converter)
                if parsed.used < len(data):
                    self._warn_of_half(count_line_ends(data[: parsed.used]), after)
            lines = Lines(self.name, self._line, data, parsed, converted)
            self._move_past(parsed)
            if not parsed.size:
                continue
            position = {
                "head": head_of(self.start[: self._offset]),
                "offset": self._offset,
                "crc": self._crc,
                "line": self._line,
                "open": not data.endswith((b"\n", b"\r"), 0, parsed.used),
                "finished": is_last and not self._buffer,
            }
            yield LogBatch(
                converted.table,
                lines.bad_rows(),
                lines.place,
                position if resumable else None,
                self._stream.bytes_read,
            )

    def _parse(
        self,
        data: bytes,
        after: After,
        sources: Sources,
        constants: dict[str, str | None],
        converter: Converter,
    ) -> tuple[Parsed, Converted]:
        # What is left of a run that was too messy for one parse is not tried the quick way again.
        if not self._is_messy and (parsed := self._syntax.quick(data, sources, converter.casts)):
            converted = converter.convert_if_clean(parsed.raw, parsed.size, constants)
            if converted is not None:
                return parsed, converted
        parsed = self._syntax.careful(data, sources, after)
        self._is_messy = parsed.is_full
        return parsed, converter.convert(parsed.raw, parsed.size, parsed.refused, constants)

    def _whole_part(
        self, data: bytes, after: After, parsed: Parsed, converted: Converted, sources: Sources
    ) -> int:
        """The size without a last record that has no line end, and may be half written."""
        last_line = after_last_line_end(data)
        if parsed.used < len(data) or not data[last_line:].strip() or not parsed.size:
            return len(data)
        start = last_line if parsed.last_start is None else parsed.last_start
        line = count_line_ends(data[:start])
        refusal = converted.refusals[-1] if converted.refusals else None
        if refusal is not None and parsed.lines[refusal.row] != line:
            refusal = None
        if refusal is not None and self._syntax.is_cut(data[start:], refusal, sources):
            self._warn_of_half(line, after)
            return start
        where = f"{self.name}, line {self._line + line}"
        whole = self._syntax.looks_whole(data, sources)
        if not whole and after is After.PAUSE:
            self._warn(
                f"{where} has no line end, so it may be half written. "
                "It will be counted once it has one."
            )
            return start
        if whole is False and refusal is None:
            self._warn(f"{where} is counted, but looks cut short. If it is, remove it.")
        return len(data)

    def _warn_of_half(self, line: int, after: After) -> None:
        fate = "waits for its end" if after is After.PAUSE else "is left out"
        self._warn(f"{self.name}, line {self._line + line} is half written, and {fate}.")
