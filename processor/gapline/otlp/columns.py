"""The fields of a request's spans, a column at a time, while the spans stay wire bytes.

A Python object for each span's view costs more than parsing the span. So the spans are joined and
parsed as one message whose fields are all repeated, which gives each field as a list. Where spans
often lack a field, a separator between them adds a value of its own that keeps the list aligned.
"""

import os
from functools import cached_property
from itertools import compress, count
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError

from gapline.otlp import origins
from gapline.otlp.attributes import mentions
from gapline.otlp.schema import define

_STATUS_ERROR = 2
_REMOTE_PARENT = 0x200
_ID_BYTES = 8
_NO_ID = bytes(_ID_BYTES)
_LONGEST_ID = 64  # of an invalid id, the budget remembers no more than this
_SCALARS = {
    "trace_id": (1, "bytes"),
    "id": (2, "bytes"),
    "name": (5, "bytes"),
    "start": (7, "fixed64"),
    "end": (8, "fixed64"),
    "dropped_events": (12, "uint32"),
    "flags": (16, "fixed32"),
}
_VIEWS = define(
    Merged={name: (number, f"repeated {kind}") for name, (number, kind) in _SCALARS.items()}
    | {"parent": (4, "repeated bytes"), "events": (11, "Events"), "status": (15, "Statuses")},
    Events={"name": (2, "repeated bytes")},
    Statuses={"code": (3, "repeated int32")},
    Request={"resource": (1, "Resource")},
    Resource={"scope": (2, "Scope")},
    Scope={"rows": (2, "repeated Row")},
    Row=_SCALARS | {"events": (11, "repeated bytes")},
    Event={"name": (2, "bytes")},
)
# Random, so that no span can hold them.
_NO_PARENT, _NO_CODE = os.urandom(16), 2**27 + int.from_bytes(os.urandom(3))
_SEPARATOR = _VIEWS["Merged"](parent=[_NO_PARENT], status={"code": [_NO_CODE]}).SerializeToString()


class Columns:
    """Spans are known by their position in the request. Anything here may raise DecodeError."""

    def __init__(self, request: bytes) -> None:
        self.request = request
        self.groups = origins.split_request(request)
        self.wires: list[bytes] = []
        for _, wires in self.groups:
            self.wires += wires
        self._merged = _VIEWS["Merged"].FromString(_SEPARATOR.join(self.wires))
        self._read: dict[str, list[Any]] = {}
        joined = b"".join(self._merged.parent[:])
        self.parents = joined.split(_NO_PARENT) if self.wires else []
        if len(self.parents) != len(self.wires):
            raise DecodeError("a span ends in the middle of a field")
        if mentions(joined, [_NO_ID]) or len(joined) > (len(_NO_PARENT) + _ID_BYTES) * len(
            self.wires
        ):
            self.parents = [b"" if p == _NO_ID else p[:_LONGEST_ID] for p in self.parents]

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._read:
            values = getattr(self._merged, name)[:]
            if len(values) != len(self.wires):  # some spans lack it, so only the rows will do
                values = list(map(attrgetter(name), self._rows))
            if name == "id" and len(b"".join(values)) > _ID_BYTES * len(values):
                values = [value[:_LONGEST_ID] for value in values]
            self._read[name] = values
        return self._read[name]

    @cached_property
    def failed(self) -> set[int]:
        codes = self._merged.status.code[:]
        positions, position, seen = set(), 0, 0
        for _ in range(codes.count(_STATUS_ERROR)):
            at = codes.index(_STATUS_ERROR, seen)
            position, seen = position + codes[seen:at].count(_NO_CODE), at + 1
            positions.add(position)
        return positions

    def with_remote_parent(self) -> list[int]:
        if not any(flags & _REMOTE_PARENT for flags in set(self._merged.flags[:])):
            return []
        return [at for at, flags in enumerate(self["flags"]) if flags & _REMOTE_PARENT]

    def dropped_events(self) -> dict[int, int]:
        if not any(self._merged.dropped_events[:]):
            return {}
        return {at: dropped for at, dropped in enumerate(self["dropped_events"]) if dropped}

    def event_names(self) -> dict[int, list[bytes]]:
        if not self._merged.HasField("events"):
            return {}
        names = self._merged.events.name
        counts = [len(row.events) for row in self._rows]
        if sum(counts) != len(names):  # an event without a name
            events = (event for row in self._rows for event in row.events)
            names = [_VIEWS["Event"].FromString(event).name for event in events]
        found, first = {}, 0
        for at in compress(count(), counts):
            own = names[first : (first := first + counts[at])]
            # A stream's events share one name. One object for it makes later counting cheap.
            found[at] = own[:1] * len(own) if own.count(own[0]) == len(own) else own
        return found

    def events(self, at: int) -> list[bytes]:
        events: list[bytes] = self._rows[at].events[:]
        return events

    @cached_property
    def _rows(self) -> list[Any]:
        rows: list[Any] = _VIEWS["Request"].FromString(self.request).resource.scope.rows[:]
        return rows
