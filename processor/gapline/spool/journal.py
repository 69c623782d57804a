"""An append-only file of everything that has happened since the last checkpoint."""

import os
import struct
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from gapline.spool.directory import open_private

_FIELDS = struct.Struct("<BdI16s")  # kind, time, length, digest of the body
_CHECK = struct.Struct("<Q")
_HEADER_BYTES = _FIELDS.size + _CHECK.size


class Kind(IntEnum):
    TRACES = 1
    METRICS = 2
    LOGS = 3
    TICK = 4
    SETTLE_ALL = 5
    DELIVERED = 6


class Entry(NamedTuple):
    kind: Kind
    time: float
    body: bytes
    digest: bytes

    @classmethod
    def of(cls, kind: Kind, time: float, body: bytes = b"") -> "Entry":
        return cls(kind, time, body, xxh3_128_digest(body, kind))


class Journal:
    """Entries are checksummed with the checkpoint's `epoch`, so that older ones never replay."""

    def __init__(self, path: Path) -> None:
        self._file = open_private(path)
        self._epoch = 0
        self.size = 0

    def replay(self, epoch: int) -> Iterator[Entry]:
        """Every intact entry. A torn one was never acknowledged, and is cut off at the end."""
        self._epoch, self.size = epoch, 0
        length = os.fstat(self._file).st_size
        while entry := self._read(self.size, length):
            self.size += _HEADER_BYTES + len(entry.body)
            yield entry
        os.ftruncate(self._file, self.size)

    def append(self, entry: Entry) -> None:
        """Raise OSError if the entry is not written whole. The next one then overwrites it."""
        fields = _FIELDS.pack(entry.kind, entry.time, len(entry.body), entry.digest)
        header = fields + _CHECK.pack(xxh3_64_intdigest(fields, self._epoch))
        end = self.size + len(header) + len(entry.body)
        at = self.size + os.pwritev(self._file, (header, entry.body), self.size)
        while at < end:  # a short write; trying the rest brings out the reason
            at += os.pwrite(self._file, (header + entry.body)[at - self.size :], at)
        self.size = end

    def rewind(self, size: int) -> None:
        os.ftruncate(self._file, size)
        self.size = size

    def restart(self, epoch: int) -> None:
        self._epoch, self.size = epoch, 0
        self.rewind(0)

    def sync(self) -> None:
        os.fsync(self._file)

    def close(self) -> None:
        os.close(self._file)

    def _read(self, at: int, length: int) -> Entry | None:
        header = os.pread(self._file, _HEADER_BYTES, at)
        fields, check = header[: _FIELDS.size], header[_FIELDS.size :]
        if check != _CHECK.pack(xxh3_64_intdigest(fields, self._epoch)):
            return None
        kind, time, size, digest = _FIELDS.unpack(fields)
        if at + _HEADER_BYTES + size > length:
            return None
        entry = Entry.of(Kind(kind), time, os.pread(self._file, size, at + _HEADER_BYTES))
        return entry if entry.digest == digest else None
