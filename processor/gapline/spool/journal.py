"""A file of everything that has happened since the last checkpoint, written front to back.

Under load a new epoch writes over the last one, since getting fresh pages from the kernel costs
twice as much as filling them. So each write ends with a mark that says where the entries stop.
"""

import os
import struct
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_digest, xxh3_64_intdigest, xxh3_128_digest

from gapline.private_files import open_private

_FIELDS = struct.Struct("<QBdI16s")  # of a _Header
_HEADER_BYTES = _FIELDS.size + 8  # and their checksum
_END = 0  # in place of a kind
_ROUTED = 0x80  # added to the kind of an entry whose body begins with a line that is its route
WORTH_REUSING_BYTES = 1 << 20
REUSE_SECONDS = 10  # SDKs send in bursts, five seconds apart


class Kind(IntEnum):
    TRACES = 1
    METRICS = 2
    LOGS = 3
    TICK = 4
    SETTLE_ALL = 5
    DELIVERED = 6
    RELIEVE = 7


class Entry(NamedTuple):
    kind: Kind
    time: float
    body: bytes
    digest: bytes
    route: str

    @classmethod
    def of(cls, kind: Kind, time: float, body: bytes = b"", route: str = "") -> "Entry":
        seed = xxh3_64_intdigest(route.encode(), kind) if route else kind
        return cls(kind, time, body, xxh3_128_digest(body, seed), route)


class Damage(NamedTuple):
    size: int


class _Header(NamedTuple):
    epoch: int
    kind: int
    time: float
    size: int
    digest: bytes


class _Leftover(NamedTuple):
    size: int
    left_at: float

    def is_stale(self, now: float) -> bool:
        return now - self.left_at >= REUSE_SECONDS


class Journal:
    """Each entry carries its checkpoint's `epoch`, so that older ones never replay."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = open_private(path)
        self.size = 0
        self._begin(epoch=0)
        # Each earlier epoch of which something is still in the file, the oldest and largest first.
        self._leftovers: list[_Leftover] = []

    @property
    def leftover_bytes(self) -> int:
        return self._leftovers[0].size if self._leftovers else 0

    def first_epoch(self) -> int | None:
        header = self._header(0)
        return header.epoch if header else None

    def replay(self, epoch: int) -> Iterator[Entry | Damage]:
        """Every entry. A torn last one was never acknowledged, and is cut off at the end."""
        self._begin(epoch)
        length = os.fstat(self._file).st_size
        while (at := self.size + _HEADER_BYTES) <= length:
            header = self._header(self.size)
            if header is None:  # and without it, nothing says where the next entry begins
                yield Damage(length - self.size)
                break
            if header.epoch != epoch or header.kind == _END or at + header.size > length:
                break
            entry = _entry(header, os.pread(self._file, header.size, at))
            is_intact = entry.digest == header.digest
            if not is_intact and not self._was_finished(at + header.size):
                break
            self.size = at + header.size
            yield entry if is_intact else Damage(header.size)
        self.rewind(self.size)

    def append(self, entry: Entry) -> None:
        """Raise OSError if the entry is not written whole. The next one then overwrites it."""
        kind, time, body, digest, route = entry
        if route:
            body = b"%b\n%b" % (route.encode(), body)
        header = _sealed(self._epoch, kind + _ROUTED if route else kind, time, len(body), digest)
        parts = (header, body, self._end_mark)
        written = os.pwritev(self._file, parts, self.size)
        while written < len(body) + 2 * _HEADER_BYTES:
            # A short write. Trying the rest brings out the reason.
            written += os.pwrite(self._file, b"".join(parts)[written:], self.size + written)
        self.size += _HEADER_BYTES + len(body)

    def rewind(self, size: int) -> None:
        os.ftruncate(self._file, size)
        self.size, self._leftovers = size, []

    def has_stale_leftovers(self, now: float) -> bool:
        """They hold prompts that were delivered or omitted. `restart` removes them."""
        return any(each.is_stale(now) for each in self._leftovers)

    def restart(self, epoch: int, now: float, *, is_last: bool = False) -> None:
        kept = [e for e in self._leftovers if e.size > self.size and not e.is_stale(now)]
        if self.size >= WORTH_REUSING_BYTES:
            kept.append(_Leftover(self.size, now))
        self._leftovers = [] if is_last else kept
        self._begin(epoch)
        # Opened anew, in case the file was deleted; under the same number, for a `sync` under way.
        reopened = open_private(self._path)
        os.dup2(reopened, self._file, inheritable=False)
        os.close(reopened)
        os.ftruncate(self._file, self.leftover_bytes)
        if self.leftover_bytes:
            os.pwrite(self._file, self._end_mark, 0)

    def sync(self) -> None:
        # Without the times, a write into pages that the file has already touches no metadata.
        getattr(os, "fdatasync", os.fsync)(self._file)

    def close(self) -> None:
        os.close(self._file)

    def _begin(self, epoch: int) -> None:
        self._epoch, self.size = epoch, 0
        self._end_mark = _sealed(epoch, _END, 0, 0, b"")

    def _was_finished(self, end: int) -> bool:
        following = self._header(end)
        return following is not None and following.epoch == self._epoch

    def _header(self, at: int) -> _Header | None:
        header = os.pread(self._file, _HEADER_BYTES, at)
        fields, check = header[: _FIELDS.size], header[_FIELDS.size :]
        return _Header(*_FIELDS.unpack(fields)) if check == xxh3_64_digest(fields) else None


def _entry(header: _Header, body: bytes) -> Entry:
    route = b""
    if header.kind & _ROUTED:
        route, _, body = body.partition(b"\n")
    return Entry.of(Kind(header.kind & ~_ROUTED), header.time, body, route.decode("latin-1"))


def _sealed(epoch: int, kind: int, time: float, size: int, digest: bytes) -> bytes:
    fields = _FIELDS.pack(epoch, kind, time, size, digest)
    return fields + xxh3_64_digest(fields)
