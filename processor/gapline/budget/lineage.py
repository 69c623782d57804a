"""Who has left, who is awaited and who was omitted, trace by trace."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from types import MappingProxyType
from typing import Any

from gapline import marks
from gapline.budget.span import STAND_IN, Made, Span
from gapline.budget.table import Record, Table

# What CPython spends on a lineage and on each of its entries, roughly.
_BASE_BYTES = 600
_ID_BYTES = 100
_OMITTED_BYTES = 360
_LONGEST_NAME = 256
_MOST_ORIGINS = 4096
STAND_IN_BYTES = 80  # encoded, without its name and origin
_STAND_IN = Made({marks.STAND_IN: True})

_NONE: Any = MappingProxyType({})  # shared, since most traces never omit a span


class Lineage(Record):
    """The parent links of the trace whose id is `key`."""

    sent: dict[bytes, bool] = {}  # spans that have left, and whether a child has too
    awaited: dict[bytes, bool] = {}  # their parents that have not, and whether a receipt said so
    remote: dict[bytes, None] = _NONE  # awaited parents that another process owns
    omitted: dict[bytes, tuple[bytes, bytes, int, int, int]] = _NONE  # parent, name, times, origin
    origins: dict[Any, int] = _NONE  # numbered, so that a stored lineage holds each once
    origin_bytes: int = 0
    run: bytes = b""  # the run that last used it
    memory: int = 0

    def note_sent(self, span_id: bytes) -> None:
        had_child = self.awaited.pop(span_id, None) is not None
        self.sent[span_id] = had_child or self.sent.get(span_id, False)
        if had_child and span_id in self.remote:
            del self.remote[span_id]

    def note_all_sent(self, span_ids: list[bytes]) -> None:
        deque(map(self.sent.setdefault, span_ids, repeat(False)), maxlen=0)
        if self.awaited:
            for span_id in self.awaited.keys() & span_ids:
                self.note_sent(span_id)

    def note_parent(self, parent: bytes) -> bool:
        """A child of `parent` has left. True if that makes it newly awaited."""
        if parent in self.sent:
            self.sent[parent] = True
        elif parent and parent not in self.awaited:
            self.awaited[parent] = False
            return True
        return False

    def note_remote(self, parent: bytes) -> None:
        if self.remote is _NONE:
            self.remote = {}
        self.remote[parent] = None

    @property
    def awaited_here(self) -> int:
        """How many of the awaited parents are not remote."""
        return len(self.awaited) - len(self.remote)

    def remember(self, spans: list[Span]) -> list[bytes]:
        """Keep what a stand-in for each would need. Gives the ids of those that are awaited."""
        if self.omitted is _NONE:
            self.omitted, self.origins = {}, {}
        origins, omitted = self.origins, self.omitted
        for span in spans:
            name = span.name
            if len(name) > _LONGEST_NAME:
                name = name[:_LONGEST_NAME].decode(errors="ignore").encode()
            if span.origin not in origins:
                origins[span.origin] = len(origins)
                self.origin_bytes += sys.getsizeof(span.origin)
            omitted[span.id] = (span.parent, name, span.start, span.end, origins[span.origin])
        return [span.id for span in spans if span.id in self.awaited]

    def stand_in(self, span_id: bytes) -> Span:
        parent, name, start, end, number = self.omitted.pop(span_id)
        origin = next(islice(self.origins, number, None))
        return Span(
            _STAND_IN,
            self.key,
            span_id,
            parent,
            name,
            start,
            end,
            origin,
            STAND_IN_BYTES + len(name),
            STAND_IN,
        )

    def take_unresolved(self) -> int:
        """Count the awaited parents that no receipt has counted yet."""
        unreported = [parent for parent, reported in self.awaited.items() if not reported]
        self.awaited.update(dict.fromkeys(unreported, True))
        return len(unreported)

    def forget_omitted_beyond(self, most: int) -> None:
        if len(self.origins) > _MOST_ORIGINS:
            self.omitted, self.origins, self.origin_bytes = _NONE, _NONE, 0
        elif len(self.omitted) > most:
            # A dict finds its first key slowly after many removals, so forget a tenth at a time.
            for span_id in list(islice(self.omitted, len(self.omitted) - most + most // 10)):
                del self.omitted[span_id]


class Lineages(dict[bytes, Lineage]):
    """The lineages in use by the current call, by trace id, in front of all that are kept.

    A lineage rests once its trace's top span has come and no parent is awaited. Resting ones get
    a quarter of the memory, so that finished traces do not crowd out those still running.
    """

    def __init__(self, max_bytes: int, max_omitted: int, stored: Iterable[Lineage] | None) -> None:
        self.table = Table(stored)
        self._max_bytes, self._max_omitted = max_bytes, max_omitted
        self._active_bytes = sum(lineage.memory for lineage in self.table.active.values())
        self._resting_bytes = sum(lineage.memory for lineage in self.table.resting.values())

    @property
    def memory(self) -> int:
        return self._active_bytes + self._resting_bytes

    def __missing__(self, trace_id: bytes) -> Lineage:
        lineage = self[trace_id] = self.table.get(trace_id) or Lineage(trace_id)
        self._count(lineage, -lineage.memory)
        return lineage

    def put_back(self) -> None:
        for lineage in self.values():
            if lineage.origins:
                lineage.forget_omitted_beyond(self._max_omitted)
            lineage.memory = (
                _BASE_BYTES
                + _ID_BYTES * (len(lineage.sent) + len(lineage.awaited) + len(lineage.remote))
                + _OMITTED_BYTES * len(lineage.omitted)
                + lineage.origin_bytes
            )
            self._count(lineage, lineage.memory)
            self.table.put(lineage)
        self.clear()

    def excess(self) -> Iterator[Lineage]:
        """Active lineages that must go, oldest first. Pass each to `forget`."""
        resting = self.table.resting
        while resting and (
            self._resting_bytes > self._max_bytes // 4 or self.memory > self._max_bytes
        ):
            self.forget(next(iter(resting.values())))
        while self.memory > self._max_bytes:
            yield next(iter(self.table.active.values()))

    def forget(self, lineage: Lineage) -> None:
        self._count(lineage, -lineage.memory)
        self.table.remove(lineage)

    def _count(self, lineage: Lineage, size: int) -> None:
        if lineage.resting:
            self._resting_bytes += size
        else:
            self._active_bytes += size
