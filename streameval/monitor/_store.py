"""The SQLite file behind a monitor: one writer, any number of readers, all-or-nothing commits."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakSet

from streameval.monitor import _schema as schema

StorePath = str | os.PathLike[str]

SEAL_BYTES = 4
_CRC_OF_SEALED = 0x2144DF1C  # of any bytes that end in their own CRC
_MAGIC = b"SQLite format 3\0"
_CACHE_KIB = 16_384
_open_stores: WeakSet[Store] = WeakSet()


class StoreError(OSError):
    """A store that cannot be opened, read or written."""


def is_store(path: StorePath) -> bool:
    """Whether a file is an SQLite database, as every store is."""
    file = Path(path).resolve()
    # Closing any handle on a file would drop the locks that SQLite holds on it in this process.
    if any(store.path == file for store in list(_open_stores)):
        return True
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(len(_MAGIC)) == _MAGIC


class Store:
    """A writer is always inside a transaction. With no path, the file is a temporary one."""

    def __init__(
        self, path: StorePath | None, *, read_only: bool = False, image: bytes | None = None
    ) -> None:
        self.path = None if path is None else Path(path).resolve()
        self.name = "the temporary store" if path is None else f"store {os.fspath(path)}"
        self.read_only = read_only
        self.durable = path is not None and not read_only
        self.closed = False
        self.failed: StoreError | None = None  # until a rollback, as the transaction may be gone
        self._process = os.getpid()
        self._writer_lock: sqlite3.Connection | None = None
        self._connection = _connect("")
        try:
            with self._errors():
                if image is not None:
                    with contextlib.closing(sqlite3.connect(":memory:")) as copy:
                        copy.deserialize(image)
                        copy.backup(self._connection)
                self._open()
        except BaseException:
            self.close()
            raise
        _open_stores.add(self)

    def query(self, sql: str, *arguments: object) -> list[Any]:
        with self._errors():
            return self._connection.execute(sql, arguments).fetchall()

    def stream(self, sql: str, *arguments: object) -> Iterator[Any]:
        with self._errors():
            # Yielding from the cursor itself would close it, which fails once the store is closed.
            yield from iter(self._connection.execute(sql, arguments).fetchone, None)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._errors():
            self._connection.executemany(sql, rows)

    @property
    def writes(self) -> int:
        return self._connection.total_changes

    def image(self) -> bytes:
        with self._errors():
            return self._connection.serialize()

    def check(self) -> None:
        if self.closed:
            raise ValueError("this monitor is closed. Open it again with Monitor.open(store).")
        if self.path is not None and os.getpid() != self._process:
            raise StoreError(f"{self.name} was opened before a fork. Open one in each process.")
        if self.failed is not None:
            raise StoreError(*self.failed.args)

    def commit(self) -> None:
        self.query("COMMIT")
        self.query("BEGIN IMMEDIATE")

    def rollback(self) -> None:
        self.failed = None
        if self._connection.in_transaction:  # SQLite rolls back by itself on a full disk
            self.query("ROLLBACK")
        self.query("BEGIN IMMEDIATE")

    def begin_reading(self) -> int:
        """Pin a reader to the latest commit. The number changes with every commit."""
        self.query("BEGIN")
        self.query("SELECT 1 FROM records LIMIT 1")
        return int(self.query("PRAGMA data_version")[0][0])

    def end_reading(self) -> None:
        if not self.closed and self._connection.in_transaction:
            self.query("ROLLBACK")

    def close(self) -> None:
        """Let go of the file. What was not committed is dropped."""
        self.closed = True
        _open_stores.discard(self)
        self._connection.close()
        if self._writer_lock is not None and os.getpid() == self._process:
            with contextlib.suppress(OSError):
                os.unlink(f"{self.path}-lock")
            self._writer_lock.close()
            self._writer_lock = None

    def seal(self, data: bytes) -> bytes:
        """Add a checksum: SQLite notices damage to its structure, but not to what it holds."""
        return data + zlib.crc32(data).to_bytes(SEAL_BYTES, "little")

    def unseal(self, sealed: object) -> bytes:
        if isinstance(sealed, bytes) and zlib.crc32(sealed) == _CRC_OF_SEALED:
            return sealed[:-SEAL_BYTES]
        raise self.damaged("a checksum does not match")

    def check_seals(self, sealed: Iterable[bytes]) -> None:
        with contextlib.suppress(TypeError):  # a value that is not bytes
            if set(map(zlib.crc32, sealed)) <= {_CRC_OF_SEALED}:
                return
        raise self.damaged("a checksum does not match")

    def damaged(self, sign: object) -> StoreError:
        return StoreError(
            f"{self.name} is damaged ({sign}). Restore a backup, or rebuild it from the logs."
        )

    def _open(self) -> None:
        if self.path is not None:
            unused, self._connection = self._connection, self._connect_to(self.path)
            unused.close()
        version = self._format()
        if self.read_only and version == 0:
            raise StoreError(f"{self.name} is empty: no monitor has written to it.")
        if self.read_only and version < schema.FORMAT_VERSION:
            original, self._connection = self._connection, _connect("")
            with contextlib.closing(original):
                original.backup(self._connection)  # a reader upgrades a copy of its own
        if self.durable:
            self.query("PRAGMA journal_mode = WAL")
            self.query("PRAGMA synchronous = FULL")
            self.query("PRAGMA wal_autocheckpoint = 4000")  # pages; small commits share them
            self.query("PRAGMA journal_size_limit = 67108864")
        self.query(f"PRAGMA cache_size = -{_CACHE_KIB}")
        self.query("PRAGMA secure_delete = OFF")
        if version < schema.FORMAT_VERSION:
            self.query("BEGIN IMMEDIATE")
            for step in schema.STEPS[version:]:
                step(self._connection)
            self.query(f"PRAGMA user_version = {schema.FORMAT_VERSION}")
            self.query("COMMIT")
        if not self.read_only:
            self.query("BEGIN IMMEDIATE")

    def _connect_to(self, path: Path) -> sqlite3.Connection:
        if path.is_dir() or not (path if self.read_only else path.parent).exists():
            raise StoreError(f"{self.name} is not a file in a folder that exists. Check the path.")
        if path.exists() and path.stat().st_size and not is_store(path):
            raise self._foreign()
        if not self.read_only:
            self._lock_out_writers(f"{path}-lock")
            return _connect(path.as_uri())
        if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
            # Only a connection that may write removes the -wal and -shm files when it closes.
            connection = _connect(f"{path.as_uri()}?mode=rw")
            connection.execute("PRAGMA query_only = ON")
            return connection
        # With no writer about, a folder that we cannot write to needs no shared memory file.
        frozen = not os.access(path.parent, os.W_OK) and not os.path.exists(f"{path}-wal")
        return _connect(f"{path.as_uri()}?mode=ro&immutable={int(frozen)}")

    def _lock_out_writers(self, path: str) -> None:
        """Hold a lock that outlives commits, and that the system frees when the process dies."""
        lock = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            opened = os.stat(path)
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
            if not os.path.samestat(opened, os.stat(path)):  # its last holder removed it
                raise self._taken()
        except BaseException:
            lock.close()
            raise
        self._writer_lock = lock

    def _format(self) -> int:
        version = int(self.query("PRAGMA user_version")[0][0])
        if self.query("PRAGMA application_id")[0][0] != schema.APPLICATION_ID:
            if version or self.query("SELECT 1 FROM sqlite_master LIMIT 1"):
                raise self._foreign()
        elif version < 1:
            raise self.damaged(f"its format number is {version}")
        if version > schema.FORMAT_VERSION:
            raise StoreError(
                f"{self.name} has format {version}, and this streameval reads up to format "
                f"{schema.FORMAT_VERSION}. Upgrade streameval."
            )
        return version

    def _foreign(self) -> StoreError:
        return StoreError(
            f"{self.name} is not a streameval store, or its start is damaged. Name another file."
        )

    def _taken(self) -> StoreError:
        return StoreError(
            f"{self.name} is open in another writer. Read it with Monitor.open(store, "
            "read_only=True), or give each worker a store of its own and merge them."
        )

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except sqlite3.DatabaseError as error:
            explained = self._explain(error)
            if not self.read_only and not (self.durable and self._connection.in_transaction):
                self.failed = explained
            raise explained from error

    def _explain(self, error: sqlite3.DatabaseError) -> StoreError:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return self._taken()
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            kept = " It holds everything up to the last flush." if self.durable else ""
            return StoreError(
                f"{self.name} cannot be written ({error}).{kept} Free some disk space, "
                "then send the later events again."
            )
        if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
            return StoreError(
                f"{self.name} cannot be opened ({error}). Check its permissions and its folder's."
            )
        return self.damaged(error)


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
