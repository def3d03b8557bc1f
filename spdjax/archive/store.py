"""Numbered, checksummed blobs in one SQLite file.

SQLite supplies the transactions: a writer that is killed changes nothing, and a reader sees one
whole version. It does not notice damage, so each blob carries a checksum of its bytes and its
number. Blob 0 names all the others, and so a blob that is missing is noticed too.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import xxhash

from spdjax.storage import PathLike

HEAD = 0
_PAGE_BYTES = 2**15  # a page then holds a dozen windows, and wastes little
_OUTSIDE_CAUSES = {
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}


class Store:
    """The blobs of one file, inside one transaction."""

    def __init__(self, connection: sqlite3.Connection, name: PathLike) -> None:
        self._connection, self.name = connection, name

    def get(self, key: int) -> bytes:
        row = self._connection.execute("SELECT data FROM blobs WHERE key = ?", (key,)).fetchone()
        sealed = row and row[0]
        if not isinstance(sealed, bytes) or sealed[:8] != _checksum(key, blob := sealed[8:]):
            raise _damaged(self.name)
        return blob

    def put(self, blobs: Iterable[tuple[int, bytes]]) -> None:
        rows = ((key, _checksum(key, blob) + blob) for key, blob in blobs)
        self._connection.executemany("INSERT OR REPLACE INTO blobs VALUES (?, ?)", rows)

    def delete(self, first: int, count: int = 1) -> None:
        bounds = first, first + count
        self._connection.execute("DELETE FROM blobs WHERE key >= ? AND key < ?", bounds)


@contextmanager
def transaction(path: Path, name: PathLike, writing: bool) -> Iterator[Store]:
    """Open a store. Writers take turns, and their changes last only if the block succeeds."""
    address = f"{path.absolute().as_uri()}?mode=rw"
    with _explained(name, writing), closing(_connect(address)) as connection:
        _patiently(connection, "BEGIN IMMEDIATE" if writing else "BEGIN")
        _patiently(connection, "SELECT 1 FROM blobs LIMIT 1")  # this takes a reader's lock
        yield Store(connection, name)
        _patiently(connection, "COMMIT")


@contextmanager
def created(path: Path | None, name: PathLike) -> Iterator[Store]:
    """A new store in an empty file that nobody else can see yet, or with None, in memory."""
    address = path.absolute().as_uri() if path else ":memory:"
    with _explained(name, writing=True), closing(_connect(address)) as connection:
        connection.executescript(
            f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA auto_vacuum = FULL;"
            "PRAGMA journal_mode = OFF;"
            "BEGIN; CREATE TABLE blobs (key INTEGER PRIMARY KEY, data BLOB NOT NULL);"
        )
        yield Store(connection, name)
        connection.commit()


def discard_journal(path: Path) -> None:
    """Call this before replacing a store, or a killed writer's journal would damage the new one."""
    target = path.resolve()
    target.with_name(f"{target.name}-journal").unlink(missing_ok=True)


def _connect(address: str) -> sqlite3.Connection:
    connection = sqlite3.connect(address, timeout=0.5, isolation_level=None, uri=True)
    # Up to 128 MB of changes stay in memory, so that searches can go on beside a writer.
    _patiently(connection, f"PRAGMA cache_spill = {2**27 // _PAGE_BYTES}")
    _patiently(connection, "PRAGMA secure_delete = OFF")
    return connection


def _patiently(connection: sqlite3.Connection, statement: str) -> None:
    """Wait for other processes as long as it takes, in short waits that Ctrl-C can end."""
    while True:
        try:
            connection.execute(statement).fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise


@contextmanager
def _explained(name: PathLike, writing: bool) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _OUTSIDE_CAUSES:
            raise OSError(f"cannot {'write' if writing else 'read'} {name}: {error}") from error
        raise _damaged(name) from error


def _checksum(key: int, blob: bytes) -> bytes:
    return xxhash.xxh3_64_digest(blob, seed=key)


def _damaged(name: PathLike) -> ValueError:
    return ValueError(f"{name} is damaged: restore it from a copy, or make it again")
