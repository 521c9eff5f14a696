"""A log: one or more files, read as one stream of typed batches."""

import os
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Self

from streameval.sources._batch import Batch, Position
from streameval.sources._columns import Column, Conventions, find_name, missing_column
from streameval.sources._convert import Converter, RawColumns
from streameval.sources._errors import LogError, Warn, ignore
from streameval.sources._folders import list_files
from streameval.sources._positions import Positions
from streameval.sources._streams import STDIN
from streameval.sources._syntax import Sources
from streameval.sources._textfile import EmptyFile, TextFile
from streameval.sources._times import date_order_in

if TYPE_CHECKING:
    from streameval.sources._parquet import ParquetFile

BATCH_BYTES = 6 << 20  # more is no faster, and messy text takes 30 times its size to parse
_LEARNT = ("decimal", "date_order")


def _can_reopen(path: str) -> bool:
    return path != STDIN and os.path.isfile(path)


class Log:
    """`expected` are column names beyond the usual ones; they help to find the header."""

    def __init__(
        self,
        paths: Sequence[str],
        conventions: Conventions | None = None,
        *,
        expected: Collection[str] = (),
        warn: Warn = ignore,
        batch_bytes: int | None = None,
    ) -> None:
        self._conventions = conventions or Conventions()
        self._expected = expected
        self._warn = cache(warn)  # each message once
        self._batch_bytes = batch_bytes or BATCH_BYTES
        self._files = list_files([os.fspath(path) for path in paths], warn)
        self._first_path, self._first = self._open_first()
        self._is_fresh = True
        self.name = self._first.name
        self.names = self._names(self._first_path, self._first)
        sizes = [os.path.getsize(path) if _can_reopen(path) else None for path in self._files]
        self.size = None if None in sizes else sum(filter(None, sizes))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._first.close()

    def _open(self, path: str) -> "TextFile | ParquetFile":
        if _can_reopen(path):
            with open(path, "rb") as file:
                is_parquet = file.read(4) == b"PAR1"
            if is_parquet:
                from streameval.sources._parquet import ParquetFile

                return ParquetFile(path)
        return TextFile(path, self._expected, self._conventions, self._warn)

    def _open_first(self) -> "tuple[str, TextFile | ParquetFile]":
        *others, last = self._files
        for path in others:
            with suppress(EmptyFile):
                return path, self._open(path)
        return last, self._open(last)

    def _reopened(self) -> "Iterator[tuple[str, TextFile | ParquetFile]]":
        for path in filter(_can_reopen, self._files):
            with suppress(EmptyFile), closing(self._open(path)) as file:
                yield path, file

    def _names(self, path: str, file: "TextFile | ParquetFile") -> list[str]:
        folders = [name for name in self._files[path] if name not in file.names]
        return [name for name in file.names if name] + folders

    def find(self, name: str, *, anywhere: bool = False) -> str | None:
        """How the log spells a column. `anywhere` looks beyond the start of the first file."""
        try:
            found = find_name(name, self.names)
        except LogError as error:
            raise LogError(f"{self.name}: {error}") from None
        if found or not anywhere:
            return found
        for path, file in self._reopened():
            if found := find_name(name, self._names(path, file)):
                return found
            if not file.has_header and any(map(_has_values, file.raw({Column(name, "id"): name}))):
                return name
        return None

    def sample(self, names: Sequence[str]) -> RawColumns:
        """The first values of some columns, as they stand in the log."""
        columns = [Column(name, "id", optional=True) for name in names]
        sources, _ = self._sources(self._first_path, self._first, columns)
        return self._first.sample(sources) if sources else {}

    def distinct(self, name: str) -> Iterator[object]:
        """The values of a column as they stand, in a pass of its own; none for a pipe."""
        column = Column(name, "class", optional=True)
        for path, file in self._reopened():
            for raw in file.raw(self._sources(path, file, [column])[0]):
                for array in raw.values():
                    yield from array.unique().drop_null().to_pylist()

    def batches(
        self, columns: Sequence[Column], positions: Positions | None = None
    ) -> Generator[Batch]:
        """With `positions`, only what they do not cover; and each batch has its own position."""
        before = 0
        for path in self._files:
            if positions is None or not positions.is_finished(path):
                reuse = self._is_fresh and path == self._first_path
                self._is_fresh &= not reuse
                try:
                    file = self._first if reuse else self._open(path)
                except EmptyFile:
                    self._warn(f"{path} is empty.")
                    continue
                with closing(file):
                    for batch in self._file_batches(path, file, columns, positions):
                        yield replace(batch, bytes_read=before + batch.bytes_read)
            before += os.path.getsize(path) if _can_reopen(path) else 0

    def _file_batches(
        self,
        path: str,
        file: "TextFile | ParquetFile",
        columns: Sequence[Column],
        positions: Positions | None,
    ) -> Iterator[Batch]:
        sources, constants = self._sources(path, file, columns)
        if any(column.is_output for column in sources):
            # Only a file of labels may lack a slice column.
            slices = [replace(c, optional=False) for c in columns if c.flag == "--by"]
            self._sources(path, file, slices)
        key, resume = "", None
        if positions is not None:
            others = [other for other in self._files if other != path]
            key, resume = positions.claim(path, file.start, others, self._start_of)
        converter = Converter(columns, self._conventions_at(resume), self._warn)
        converter.times.look_ahead = partial(self._find_date_order, path, columns)
        resumable = positions is not None
        for batch in file.batches(
            sources, constants, converter, self._batch_bytes, resume, resumable
        ):
            if positions is not None and batch.position is not None:
                learnt = {name: getattr(converter.conventions, name) for name in _LEARNT}
                position = {key: positions.record(path, batch.position | learnt)}
                yield replace(batch, position=position)
            else:
                yield batch

    def _conventions_at(self, resume: Position | None) -> Conventions:
        given = self._conventions
        learnt = {name: getattr(given, name) or (resume or {}).get(name) for name in _LEARNT}
        return replace(given, **learnt)

    def _sources(
        self, path: str, file: "TextFile | ParquetFile", columns: Sequence[Column]
    ) -> tuple[Sources, dict[str, str | None]]:
        """Which of the file's columns to read, and what its folders say of the others."""
        names = self._names(path, file)
        sources, constants = {}, {}
        for column in columns:
            try:
                name = find_name(column.wanted, names)
            except LogError as error:
                raise LogError(f"{file.name}: {error}") from None
            if name is not None and name not in file.names:
                constants[column.name] = self._files[path][name]
            elif name is not None or not file.has_header:
                sources[column] = name or column.wanted
            elif not column.optional:
                raise missing_column(file.name, column, names)
        return sources, constants

    def _start_of(self, path: str) -> bytes:
        if _can_reopen(path):
            with suppress(EmptyFile), closing(self._open(path)) as file:
                return file.start
        return b""

    def _find_date_order(self, first: str, columns: Sequence[Column]) -> str | None:
        """1/2/2025 may be settled by a 13/2/2025 much further on, or in another file."""
        times = [replace(column, optional=True) for column in columns if column.kind == "time"]
        for path in sorted(filter(_can_reopen, self._files), key=first.__ne__):
            with suppress(EmptyFile), closing(self._open(path)) as file:
                for raw in file.raw(self._sources(path, file, times)[0]):
                    for array in raw.values():
                        if order := date_order_in(array):
                            return order
        return None


def _has_values(raw: RawColumns) -> bool:
    return any(array.null_count < len(array) for array in raw.values())
