"""A run as it is gathered from the archive. Its content waits in a temporary file."""

import heapq
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, NamedTuple

from xxhash import xxh3_128_digest

from gapline.archive.layout import Segment
from gapline.archive.parts import Part, joined
from gapline.otlp.framing import fields
from gapline.otlp.segment import Arrival
from gapline.otlp.signals import Signal
from gapline.otlp.values import PARENT_IS_REMOTE
from gapline.wire import tags


class _Piece(NamedTuple):
    time: float
    segment: Segment
    place: int  # in the segment
    signal: Signal
    offset: int
    size: int


class RestoredRun:
    def __init__(self, run_id: str, scratch: IO[bytes]) -> None:
        self.id = run_id
        self.items = {Signal.TRACES: 0, Signal.LOGS: 0}
        self.trace_ids: set[bytes] = set()  # of its spans
        self.is_named = False
        self.has_top_span = False
        self.first_start = math.inf  # of any span, in Unix seconds
        self.doubts: list[str] = []
        """Why this may not be the whole run, in sentences."""
        self._scratch = scratch
        self._pieces: list[_Piece] = []
        self._seen: set[bytes] = set()

    @property
    def writers(self) -> set[str]:
        return {piece.segment.writer for piece in self._pieces}

    @property
    def arrived(self) -> tuple[float, float]:
        """When the first and the last of it did."""
        times = [piece.time for piece in self._pieces]
        return min(times), max(times)

    def requests(self) -> Iterator[tuple[Signal, bytes]]:
        """In arrival order: each writer's own, and between writers by their clocks."""
        of_writer = defaultdict(list)
        for piece in sorted(self._pieces, key=lambda piece: (piece.segment.number, piece.place)):
            of_writer[piece.segment.writer].append(piece)
        for piece in heapq.merge(*of_writer.values()):
            self._scratch.seek(piece.offset)
            yield piece.signal, self._scratch.read(piece.size)

    def add(self, arrival: Arrival, at: tuple[Segment, int], parts: list[Part], of: int) -> None:
        """Take these `parts`, `of` so many in the request, unless they have come before."""
        signal = arrival.label.signal
        if signal is Signal.TRACES:
            parts = [part for part in parts if self._is_new(b"".join(part))]
            for part in parts:
                self._note_span(part.item)
        # A log record has no id, and two may well be equal. Only a whole request is a repeat.
        elif not self._is_new(arrival.request):
            return
        if parts:
            request = arrival.request if len(parts) == of else joined(parts)
            offset = self._scratch.seek(0, os.SEEK_END)
            self._scratch.write(request)
            self._pieces.append(_Piece(arrival.label.time, *at, signal, offset, len(request)))
            self.items[signal] += len(parts)

    def _is_new(self, content: bytes) -> bool:
        before = len(self._seen)
        self._seen.add(xxh3_128_digest(content))
        return len(self._seen) > before

    def _note_span(self, span: bytes) -> None:
        values = {field.tag: field for field in fields(span)}

        def number(tag: int) -> int:
            return int.from_bytes(values[tag].content(), "little") if tag in values else 0

        if tags.TRACE_ID in values:
            self.trace_ids.add(values[tags.TRACE_ID].content())
        self.has_top_span |= not number(tags.PARENT_ID) or number(tags.FLAGS) & PARENT_IS_REMOTE > 0
        self.first_start = min(self.first_start, number(tags.START) / 1e9 or math.inf)
