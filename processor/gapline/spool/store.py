"""The checkpoint: the budget's records and the lanes' positions, in one SQLite transaction.

SQLite does not notice a changed byte inside a value, so each carries a checksum. Whatever is
intact is used, and the next checkpoint replaces a damaged file with a new one.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from xxhash import xxh3_64_digest

from gapline.budget.lineage import Lineage
from gapline.budget.run import Run
from gapline.budget.table import Table
from gapline.spool.directory import open_private, sync_folder
from gapline.spool.outbox import Position
from gapline.spool.resends import Generation

T = TypeVar("T")

_OPTIONS = "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE head (number INTEGER PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE runs (number INTEGER PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE lineages (number INTEGER PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE resends (time REAL NOT NULL, state BLOB NOT NULL);
CREATE INDEX resends_by_time ON resends (time);
COMMIT;
"""
_CHECK_BYTES = 8
# These blame the machine. Any other error blames the file.
_PASSING = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
}
_encode = msgspec.msgpack.Encoder().encode


class Head(msgspec.Struct, frozen=True):
    """All that a replay of the journal depends on, besides the records."""

    epoch: int
    seed: bytes  # of the receipts' span ids
    time: float
    default_instance: str
    policy: str  # PolicySettings as JSON
    max_batch_bytes: int
    writes_receipts: bool
    lanes: dict[str, tuple[Position, Position]]  # delivered, end


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.damage: str | None = None
        """What was found wrong with the file, until `rewrite` replaces it."""
        self._database = _connect(path)
        with self._noting_damage():
            self._database.executescript(_OPTIONS)
            if self._database.execute("PRAGMA quick_check(1)").fetchall() != [(b"ok",)]:
                self.damage = "its structure is unsound"

    def head(self) -> Head | None:
        return next(self._read("head", Head), None)

    def runs(self) -> Iterator[Run]:
        return self._read("runs", Run)

    def lineages(self) -> Iterator[Lineage]:
        return self._read("lineages", Lineage)

    def resends(self) -> list[Generation]:
        return sorted(self._read("resends", tuple[float, bytes]))

    def save(
        self,
        head: Head,
        runs: Table[Run],
        lineages: Table[Lineage],
        resends: Generation,
        resends_since: float,
    ) -> int:
        """Write what has changed and give the bytes of it; or write nothing and set `damage`."""
        written = 0
        with self._noting_damage():
            with self._database as database:
                database.execute("DELETE FROM resends WHERE time < ?", (resends_since,))
                written = _write(database, head, runs.changes, lineages.changes, [resends])
            runs.changes, lineages.changes = {}, {}
        return written

    def rewrite(
        self, head: Head, runs: Table[Run], lineages: Table[Lineage], resends: list[Generation]
    ) -> int:
        """Put a new file with everything in the old one's place, all or nothing."""
        draft = self._path.with_name(f"{self._path.name}.new")
        draft.unlink(missing_ok=True)
        try:
            with contextlib.closing(_connect(draft)) as database, database:
                database.executescript(_SCHEMA)
                written = _write(database, head, _whole(runs), _whole(lineages), resends)
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)
        self._database.close()
        self._database = _connect(self._path)
        self._database.executescript(_OPTIONS)
        sync_folder(self._path.parent)
        self.damage, runs.changes, lineages.changes = None, {}, {}
        return written

    def close(self) -> None:
        self._database.close()

    def _read(self, table: str, kind: type[T]) -> Iterator[T]:
        decode = msgspec.msgpack.Decoder(kind).decode
        with self._noting_damage():
            for (sealed,) in self._database.execute(f"SELECT CAST(state AS BLOB) FROM {table}"):
                state = (sealed or b"")[_CHECK_BYTES:]
                if state and sealed[:_CHECK_BYTES] == xxh3_64_digest(state):
                    yield decode(state)
                else:
                    self.damage = f"a record in its table {table} fails its checksum"

    @contextlib.contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:  # the latter, of a garbled schema
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _PASSING:
                raise
            self.damage = ascii(str(error))


def _connect(path: Path) -> sqlite3.Connection:
    os.close(open_private(path))
    database = sqlite3.connect(path, check_same_thread=False)
    database.text_factory = bytes
    return database


def _whole(table: Table[Any]) -> dict[int, Any]:
    return {each.number: each for each in (*table.active.values(), *table.resting.values())}


def _sealed(value: object) -> bytes:
    state = _encode(value)
    return xxh3_64_digest(state) + state


def _write(
    database: sqlite3.Connection,
    head: Head,
    runs: dict[int, Any] | None,
    lineages: dict[int, Any] | None,
    resends: list[Generation],
) -> int:
    written = 0

    def sealed_rows(records: dict[int, Any]) -> Iterator[tuple[int, bytes]]:
        nonlocal written
        for number, record in records.items():
            if record is not None:
                written += len(state := _sealed(record))
                yield number, state

    for table, records in (("head", {1: head}), ("runs", runs or {}), ("lineages", lineages or {})):
        removed = [(number,) for number, record in records.items() if record is None]
        database.executemany(f"DELETE FROM {table} WHERE number = ?", removed)
        database.executemany(f"REPLACE INTO {table} VALUES (?, ?)", sealed_rows(records))
    rows = [(generation[0], _sealed(generation)) for generation in resends if generation[1]]
    database.executemany("INSERT INTO resends VALUES (?, ?)", rows)
    return written
