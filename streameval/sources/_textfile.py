"""One text log, read in batches from a position."""

import re
import zlib
from collections.abc import Collection, Iterator

from streameval.sources._batch import Batch, Position
from streameval.sources._columns import Conventions
from streameval.sources._convert import Converted, Converter, RawColumns
from streameval.sources._delimited import Delimited
from streameval.sources._errors import LogError, Warn
from streameval.sources._header import find_header
from streameval.sources._jsonlines import JsonLines, is_json
from streameval.sources._lines import Lines
from streameval.sources._positions import HEAD_SIZE, changed, head_of
from streameval.sources._streams import MAX_LINE, TextStream
from streameval.sources._syntax import (
    Parsed,
    Sources,
    Syntax,
    after_last_line_end,
    count_line_ends,
    whole_lines,
)

_FIRST_READ = 8 * HEAD_SIZE  # holds the header and a sample of the rows


class EmptyFile(LogError):
    """Among other files, it is passed over."""


class TextFile:
    def __init__(
        self, path: str, expected: Collection[str], conventions: Conventions, warn: Warn
    ) -> None:
        self._stream = TextStream(path, conventions.encoding, warn)
        self.name = self._stream.name
        self._warn = warn
        try:
            self._buffer = self._stream.read(_FIRST_READ)
            self._syntax = self._recognise(expected, conventions.delimiter)
        except BaseException:
            self.close()
            raise
        self.start = self._buffer[:HEAD_SIZE]
        self.names = self._syntax.names
        self.has_header = self._syntax.has_header
        self._offset = self._crc = 0
        self._line = 1
        self._resumable = False

    def close(self) -> None:
        self._stream.close()

    def _recognise(self, expected: Collection[str], delimiter: str | None) -> Syntax:
        if not self._buffer.strip(b" \t\r\n[]"):
            raise EmptyFile(f"{self.name} is empty. Check the export that wrote it.")
        while (
            not is_json(self._buffer) and not self._stream.ended and not whole_lines(self._buffer)
        ):
            self._read(MAX_LINE)
        if is_json(self._buffer):
            return JsonLines(self._buffer)
        if re.search(rb"[\x00-\x08\x0e-\x19]", self._buffer[:200].splitlines()[0]):
            raise LogError(f"{self.name} is not text. Give CSV, JSON Lines or Parquet.")
        header = find_header(self._buffer, expected, delimiter)
        return Delimited(header, lambda message: self._warn(f"{self.name}: {message}"))

    def _read(self, size: int, line: int = 1) -> None:
        if len(self._buffer) > MAX_LINE:
            raise LogError(
                f"{self.name}, line {line}: the line is longer than {MAX_LINE >> 20} MiB. "
                "Write one event a line, and leave bulky columns out."
            )
        self._buffer += self._stream.read(size)

    def _take(self, size: int) -> None:
        taken, self._buffer = self._buffer[:size], self._buffer[size:]
        self._offset += len(taken)
        self._line += count_line_ends(taken)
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

    def _runs(self, batch_bytes: int) -> Iterator[tuple[bytes, bool]]:
        """Runs of lines, and whether each is the last. The caller takes what it has used."""
        while not self._stream.ended:
            if size := self._syntax.cut(self._buffer):
                yield self._buffer[:size], False
            self._read(batch_bytes, self._line)
        yield self._buffer, True

    def sample(self, sources: Sources) -> RawColumns:
        """The first rows, without moving on."""
        data = self._buffer[self._syntax.start :]
        data = data if self._stream.ended else data[: self._syntax.cut(data)]
        return (self._syntax.quick(data, sources) or self._syntax.careful(data, sources, False)).raw

    def raw(self, sources: Sources) -> Iterator[RawColumns]:
        """The columns as they stand in the file."""
        self._take(self._syntax.start)
        for data, last in self._runs(MAX_LINE):
            parsed = self._syntax.quick(data, sources) or self._syntax.careful(data, sources, last)
            self._take(parsed.used)
            yield parsed.raw

    def batches(
        self,
        sources: Sources,
        constants: dict[str, str | None],
        converter: Converter,
        batch_bytes: int,
        resume: Position | None,
        resumable: bool,
    ) -> Iterator[Batch]:
        self._resumable = resumable
        if resume is None:
            self._take(self._syntax.start)
        else:
            self._resume(resume, batch_bytes)
        for run, last in self._runs(batch_bytes):
            data = run
            parsed, converted = self._parse(data, last, sources, constants, converter)
            if last and self._must_wait(data, parsed, converted, sources):
                data = data[: after_last_line_end(data)]
                # The cut may be inside a quoted value that began on an earlier line.
                is_all = not (self._resumable and self._stream.may_grow)
                parsed, converted = self._parse(data, is_all, sources, constants, converter)
                if parsed.used < len(data):
                    line = self._line + count_line_ends(data[: parsed.used])
                    self._warn(f"{self.name}: what opens on line {line} has not closed, and waits.")
            lines = Lines(self.name, self._line, data, parsed, converted)
            self._take(parsed.used)
            if not parsed.size:
                continue
            position = {
                "head": head_of(self.start[: self._offset]),
                "offset": self._offset,
                "crc": self._crc,
                "line": self._line,
                "open": not data[: parsed.used].endswith((b"\n", b"\r")),
                "finished": last and not self._buffer,
            }
            yield Batch(
                converted.table,
                lines.bad_rows(),
                lines.place,
                lines.light_place,
                position if resumable else None,
                self._stream.bytes_read,
            )

    def _parse(
        self,
        data: bytes,
        last: bool,
        sources: Sources,
        constants: dict[str, str | None],
        converter: Converter,
    ) -> tuple[Parsed, Converted]:
        if parsed := self._syntax.quick(data, sources):
            converted = converter.convert(parsed.raw, parsed.size, constants=constants)
            if not converted.refusals:
                return parsed, converted
        parsed = self._syntax.careful(data, sources, last)
        return parsed, converter.convert(parsed.raw, parsed.size, parsed.refused, constants)

    def _must_wait(
        self, data: bytes, parsed: Parsed, converted: Converted, sources: Sources
    ) -> bool:
        """Whether to leave out a last line that has no line end, since it may be half written."""
        tail = data[after_last_line_end(data) :]
        if not tail.strip() or not parsed.size:
            return False
        line = count_line_ends(data)
        where = f"{self.name}, line {self._line + line}"
        if converted.refusals and parsed.lines[converted.refusals[-1].row] == line:
            is_cut = self._syntax.is_cut(tail, converted.refusals[-1], sources)
            if is_cut:
                self._warn(f"{where} is half written, and is left out.")
            return is_cut
        whole = self._syntax.looks_whole(data, sources)
        if not whole and self._resumable and self._stream.may_grow:
            self._warn(
                f"{where} has no line end, so it may be half written. "
                "It will be counted once it has one."
            )
            return True
        if whole is False:
            self._warn(f"{where} is counted, but looks cut short. If it is, remove it.")
        return False
