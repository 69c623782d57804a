"""The checkpoint: the budget's records and the lanes' positions, in one SQLite transaction."""

import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from gapline.budget.lineage import Lineage
from gapline.budget.run import Run
from gapline.budget.table import Record, Table
from gapline.spool.directory import open_private
from gapline.spool.outbox import Position
from gapline.spool.resends import Generation

R = TypeVar("R", bound=Record)

_SETUP = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS head (number INTEGER PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS runs (number INTEGER PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS lineages (number INTEGER PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS resends (time REAL NOT NULL, digests BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS resends_by_time ON resends (time);
"""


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
        os.close(open_private(path))
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(_SETUP)

    def head(self) -> Head | None:
        row = self._database.execute("SELECT state FROM head").fetchone()
        return row and msgspec.msgpack.decode(row[0], type=Head)

    def runs(self) -> Iterator[Run]:
        return self._records("runs", Run)

    def lineages(self) -> Iterator[Lineage]:
        return self._records("lineages", Lineage)

    def resends(self) -> list[Generation]:
        return self._database.execute("SELECT time, digests FROM resends ORDER BY time").fetchall()

    def save(
        self,
        head: Head,
        runs: Table[Run],
        lineages: Table[Lineage],
        resends: Generation,
        resends_since: float,
    ) -> int:
        """Write what has changed, all or nothing, and give the bytes of it."""
        with self._database as database:
            database.execute("REPLACE INTO head VALUES (1, ?)", (msgspec.msgpack.encode(head),))
            written = self._save_changes("runs", runs) + self._save_changes("lineages", lineages)
            database.execute("DELETE FROM resends WHERE time < ?", (resends_since,))
            if resends[1]:
                database.execute("INSERT INTO resends VALUES (?, ?)", resends)
        runs.changes, lineages.changes = {}, {}
        return written

    def close(self) -> None:
        self._database.close()

    def _records(self, table: str, kind: type[R]) -> Iterator[R]:
        decode = msgspec.msgpack.Decoder(kind).decode
        return (decode(state) for (state,) in self._database.execute(f"SELECT state FROM {table}"))

    def _save_changes(self, table: str, records: Table[R]) -> int:
        changes = (records.changes or {}).items()
        encode = msgspec.msgpack.Encoder().encode
        removed = [(number,) for number, record in changes if record is None]
        changed = [(number, encode(record)) for number, record in changes if record is not None]
        self._database.executemany(f"DELETE FROM {table} WHERE number = ?", removed)
        self._database.executemany(f"REPLACE INTO {table} VALUES (?, ?)", changed)
        return sum([len(state) for _, state in changed])
