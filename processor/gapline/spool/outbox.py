"""Output that waits for delivery: in memory at first, in files from the next checkpoint on."""

import os
import re
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gapline.spool.directory import open_private, sync_folder


class Position(NamedTuple):
    """A place in a lane, counted from the first thing that was ever put in it."""

    offset: int = 0
    items: int = 0


@dataclass(slots=True)
class _Parcel:
    start: int
    end: Position
    content: bytes | Path
    queued_at: float


@dataclass(frozen=True, slots=True)
class Batch:
    parts: list[bytes | Path]
    skip: int
    end: Position
    items: int

    def read(self) -> bytes:
        return _joined(self.parts)[self.skip :]


class Lane:
    """One stream of bytes that concatenate: OTLP requests of one signal, or receipt lines."""

    def __init__(self, folder: Path, name: str, delivered: Position, end: Position) -> None:
        self._folder, self._name = folder, name
        self.delivered, self.end = delivered, end
        self.memory_bytes = 0
        self._filed: deque[_Parcel] = deque(self._find_files())
        self._fresh: deque[_Parcel] = deque()
        # Files go as soon as they are delivered, which a power cut may have kept from the journal.
        if not self._filed:
            self.delivered = end
        self.advance(self.delivered)

    @property
    def waiting_bytes(self) -> int:
        return self.end.offset - self.delivered.offset

    @property
    def waiting_items(self) -> int:
        return self.end.items - self.delivered.items

    @property
    def oldest_age(self) -> float:
        parcels = self._filed or self._fresh
        return max(0, time.time() - parcels[0].queued_at) if parcels else 0

    def append(self, content: bytes, items: int) -> None:
        start = self.end.offset
        self.end = Position(start + len(content), self.end.items + items)
        self._fresh.append(_Parcel(start, self.end, content, time.time()))
        self.memory_bytes += len(content)

    def next_batch(self, max_bytes: int) -> Batch:
        parcels = _leading(self._filed or self._fresh, max_bytes)
        skip = max(0, self.delivered.offset - parcels[0].start)
        parts, end = [parcel.content for parcel in parcels], parcels[-1].end
        return Batch(parts, skip, end, end.items - self.delivered.items)

    def advance(self, delivered: Position) -> None:
        self.delivered = min(max(self.delivered, delivered), self.end)
        for parcels in (self._filed, self._fresh):
            while parcels and parcels[0].end.offset <= self.delivered.offset:
                content = parcels.popleft().content
                if isinstance(content, Path):
                    content.unlink(missing_ok=True)
                else:
                    self.memory_bytes -= len(content)

    def spill(self, file_bytes: int) -> None:
        """Move what is in memory to files, durably. Raises OSError with nothing lost."""
        while self._fresh:
            parcels = _leading(self._fresh, file_bytes)
            first, end = parcels[0], parcels[-1].end
            path = self._folder / f"{self._name}-{first.start}-{end.offset}-{end.items}"
            _write(path, _joined([parcel.content for parcel in parcels]))
            self._filed.append(_Parcel(first.start, end, path, first.queued_at))
            self.memory_bytes -= end.offset - first.start
            for _ in parcels:
                self._fresh.popleft()
            if not self._fresh:
                sync_folder(self._folder)

    def _find_files(self) -> list[_Parcel]:
        parcels = []
        for path in self._folder.iterdir():
            if found := re.fullmatch(rf"{self._name}-(\d+)-(\d+)-(\d+)", path.name):
                start, offset, items = map(int, found.groups())
                if offset > self.end.offset:  # from a checkpoint that never finished
                    path.unlink()
                else:
                    parcels.append(
                        _Parcel(start, Position(offset, items), path, path.stat().st_mtime)
                    )
        return sorted(parcels, key=lambda parcel: parcel.start)


def _leading(parcels: deque[_Parcel], max_bytes: int) -> list[_Parcel]:
    """As many as fit, and at least one."""
    taken: list[_Parcel] = []
    for parcel in parcels:
        if taken and parcel.end.offset - taken[0].start > max_bytes:
            break
        taken.append(parcel)
    return taken


def _joined(parts: list[bytes | Path]) -> bytes:
    return b"".join([part if isinstance(part, bytes) else part.read_bytes() for part in parts])


def _write(path: Path, content: bytes) -> None:
    try:
        with open(open_private(path, os.O_WRONLY | os.O_TRUNC), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        path.unlink(missing_ok=True)
        raise
