"""An append-only file of everything that has happened since the last checkpoint."""

import os
import struct
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_digest, xxh3_128_digest

from gapline.spool.directory import open_private

_FIELDS = struct.Struct("<QBdI16s")  # of a _Header
_HEADER_BYTES = _FIELDS.size + 8  # and their checksum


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


class Damage(NamedTuple):
    size: int


class _Header(NamedTuple):
    epoch: int
    kind: int
    time: float
    size: int
    digest: bytes


class Journal:
    """Each entry carries its checkpoint's `epoch`, so that older ones never replay."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = open_private(path)
        self._epoch = 0
        self.size = 0

    def first_epoch(self) -> int | None:
        header = self._header(0)
        return header.epoch if header else None

    def replay(self, epoch: int) -> Iterator[Entry | Damage]:
        """Every entry. A torn last one was never acknowledged, and is cut off at the end."""
        self._epoch, self.size = epoch, 0
        length = os.fstat(self._file).st_size
        while (at := self.size + _HEADER_BYTES) <= length:
            header = self._header(self.size)
            if header is None:  # and without it, nothing says where the next entry begins
                yield Damage(length - self.size)
                break
            if header.epoch != epoch or at + header.size > length:
                break
            entry = Entry.of(Kind(header.kind), header.time, os.pread(self._file, header.size, at))
            self.size = at + header.size
            yield entry if entry.digest == header.digest else Damage(header.size)
        os.ftruncate(self._file, self.size)

    def append(self, entry: Entry) -> None:
        """Raise OSError if the entry is not written whole. The next one then overwrites it."""
        fields = _FIELDS.pack(self._epoch, entry.kind, entry.time, len(entry.body), entry.digest)
        header = fields + xxh3_64_digest(fields)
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
        # Opened anew, in case the file was deleted; under the same number, for a `sync` under way.
        emptied = open_private(self._path, os.O_RDWR | os.O_TRUNC)
        os.dup2(emptied, self._file, inheritable=False)
        os.close(emptied)

    def sync(self) -> None:
        os.fsync(self._file)

    def close(self) -> None:
        os.close(self._file)

    def _header(self, at: int) -> _Header | None:
        header = os.pread(self._file, _HEADER_BYTES, at)
        fields, check = header[: _FIELDS.size], header[_FIELDS.size :]
        return _Header(*_FIELDS.unpack(fields)) if check == xxh3_64_digest(fields) else None
