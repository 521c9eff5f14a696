"""One Parquet log, read in batches from a position."""

import os
import zlib
from collections.abc import Iterator
from functools import partial

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from streameval.sources._batch import Batch, Position
from streameval.sources._convert import Converter, RawColumns
from streameval.sources._errors import BadRow, LogError, Refusal
from streameval.sources._positions import HEAD_SIZE, changed, head_of
from streameval.sources._syntax import Sources

_ROW_BYTES = 64  # about a line of CSV, so that batches hold as many rows


class ParquetFile:
    has_header = True

    def __init__(self, path: str) -> None:
        self.name = path
        with open(path, "rb") as file:
            self._size = file.seek(0, os.SEEK_END)
            file.seek(max(0, self._size - HEAD_SIZE))
            self.start = file.read()  # its end tells a Parquet file from others better
        try:
            self._file = pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
            self.names: list[str] = _flat(self._file.schema_arrow.empty_table()).column_names
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None

    def close(self) -> None:
        self._file.close()

    def _damaged(self, error: Exception) -> LogError:
        return LogError(
            f"{self.name} is damaged or cut short ({str(error).strip()}). "
            "If it is still being written, wait; otherwise get it again."
        )

    def _tables(self, sources: Sources, rows: int) -> Iterator[pa.Table]:
        names = list(dict.fromkeys(sources.values()))
        try:
            for batch in self._file.iter_batches(rows, columns=names, use_threads=False):
                yield _flat(pa.Table.from_batches([batch]))
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from None

    def sample(self, sources: Sources) -> RawColumns:
        return next(self.raw(sources), {})

    def raw(self, sources: Sources) -> Iterator[RawColumns]:
        for table in self._tables(sources, 1 << 14):
            yield {column.name: table[name] for column, name in sources.items()}

    def batches(
        self,
        sources: Sources,
        constants: dict[str, str | None],
        converter: Converter,
        batch_bytes: int,
        resume: Position | None,
        resumable: bool,
    ) -> Iterator[Batch]:
        crc = self._crc() if resumable else 0
        if resume is not None and resume["crc"] != crc:
            raise changed(self.name)
        done = resume["offset"] if resume else 0
        total = self._file.metadata.num_rows
        end = 0
        for whole in self._tables(sources, max(1, batch_bytes // _ROW_BYTES)):
            end += len(whole)
            if end <= done:
                continue
            table = whole.slice(max(0, len(whole) - (end - done)))
            raw = {column.name: table[name] for column, name in sources.items()}
            try:
                converted = converter.convert(raw, len(table), constants=constants)
            except (LogError, pa.ArrowException) as error:
                raise LogError(f"{self.name}: {error} Save it with another type.") from None
            first = end - len(table) + 1
            rows = converted.rows if converted.refusals else None
            position = {"head": head_of(self.start), "offset": end, "crc": crc}
            yield Batch(
                converted.table,
                [self._place(first, None, refusal) for refusal in converted.refusals],
                partial(self._place, first, rows),
                partial(partial, self._place, first, rows),
                position | {"finished": end == total} if resumable else None,
                self._size * end // total,
            )

    def _place(self, first: int, rows: npt.NDArray[np.intp] | None, refusal: Refusal) -> BadRow:
        row = first + (refusal.row if rows is None else int(rows[refusal.row]))
        return BadRow(self.name, row, refusal.column, refusal.value, refusal.reason, unit="row")

    def _crc(self) -> int:
        crc = 0
        with open(self.name, "rb") as file:
            while block := file.read(1 << 22):
                crc = zlib.crc32(block, crc)
        return crc


def _flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table
