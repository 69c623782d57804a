"""Opening and altering the few spans that lose something. Unknown fields stay as they are."""

import contextlib
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

from google.protobuf.message import DecodeError

from gapline import marks
from gapline.budget.cutting import cut_value
from gapline.budget.span import Detail, Span, going, staying
from gapline.conventions.table import ConventionTable
from gapline.otlp import origins
from gapline.otlp.attributes import (
    EventView,
    SpanAttributes,
    attribute_map,
    look_up,
    mentions,
    text,
)
from gapline.otlp.schema import define

_VIEWS = define(
    Events={"events": (11, "repeated bytes"), "dropped": (12, "uint32")},
    Timed={"time": (1, "fixed64")},
    Span={
        "attributes": (9, "repeated Pair"),
        "events": (11, "repeated Event"),
        "links": (13, "repeated Link"),
        "status": (15, "Status"),
    },
    Attributes={"attributes": (9, "repeated Pair")},
    Event={"attributes": (3, "repeated Pair")},
    Link={"attributes": (4, "repeated Pair")},
    Status={"message": (2, "bytes")},
    Pair={"key": (1, "bytes"), "value": (2, "bytes")},
    Value={"text": (1, "bytes"), "array": (5, "Array"), "map": (6, "Map")},
    Array={"values": (1, "repeated bytes")},
    Map={"attributes": (1, "repeated Pair")},
)
_LARGEST_COUNT = 2**32 - 1
_DEEPEST_CUT = 64
_ORDINAL = marks.ORDINAL.encode()


class WireMedium:
    """The budget's `Medium` for spans whose payload is protobuf."""

    def __init__(self, conventions: ConventionTable) -> None:
        self._conventions = conventions
        self._marker_keys = [key.encode() for key in conventions.marker_keys]
        self._marker_names = {name.encode() for name in conventions.marker_names}

    def describe(self, spans: Sequence[Span]) -> Detail:
        detail = Detail()
        # Spans concatenate into one span, which has every key that any of them has.
        merged = b"".join([span.payload for span in spans])
        marked = mentions(merged, self._marker_keys)
        if not marked:
            spans = [span for span in spans if self._has_marker_name(span)]
        if not spans:
            return detail
        keys = self._keys_in(SpanAttributes, merged)
        for span in spans:
            found = look_up(attribute_map(SpanAttributes, span.payload), keys)
            if weight := self._conventions.weigh(text(span.name), found):
                detail.add(weight)
            if span.events:
                events = _VIEWS["Events"].FromString(span.payload).events[:]
                detail.call_ids += self._call_ids(span.event_names, events)
        return detail

    def trim(self, span: Span) -> Detail:
        view = _VIEWS["Events"].FromString(span.payload)
        events = view.events[:]
        gone = list(compress(events, going(span)))
        del view.events[:]
        view.events.extend(compress(events, staying(span)))
        view.dropped = min(view.dropped + len(gone), _LARGEST_COUNT)
        _replace_payload(span, view)
        return Detail(
            call_ids=self._call_ids(list(compress(span.event_names, going(span))), gone),
            times=[_VIEWS["Timed"].FromString(event).time for event in (gone[0], gone[-1])],
        )

    def cut(self, span: Span, longest: int) -> None:
        if len(span.payload) <= longest:
            return
        with contextlib.suppress(DecodeError):  # what cannot be opened stays as it is
            view = _VIEWS["Span"].FromString(span.payload)
            for owner in (view, *view.events, *view.links):
                _cut_attributes(span, owner, longest, depth=0)
            if view.status.message:
                view.status.message = cut_value(span, view.status.message, longest)
            _replace_payload(span, view)

    def own_origin(self, origin: bytes) -> bytes:
        return origins.with_own_scope(origin)

    def _has_marker_name(self, span: Span) -> bool:
        names = self._marker_names
        return span.name in names or (bool(span.events) and not names.isdisjoint(span.event_names))

    def _keys_in(self, view: Any, merged: bytes) -> list[str]:
        try:
            present = view.FromString(merged).attributes
        except DecodeError:
            return list(self._conventions.keys)
        return [key for key in self._conventions.keys if key in present]

    def _call_ids(self, names: Sequence[bytes], events: list[bytes]) -> list[str]:
        merged = b"".join(events)
        if not mentions(merged, self._marker_keys) and self._marker_names.isdisjoint(names):
            return []
        keys = self._keys_in(EventView, merged)
        found = (
            self._conventions.call_id(text(name), look_up(attribute_map(EventView, event), keys))
            for name, event in zip(names, events, strict=True)
        )
        return list(filter(None, found)) if keys else []


def without_upstream_marks(payload: bytes, replaced: Iterable[str]) -> bytes:
    """Move an earlier stage's ordinal aside, and drop the marks that this stage writes anew."""
    view = _VIEWS["Attributes"].FromString(payload)
    stale = {key.encode() for key in (marks.UPSTREAM_ORDINAL, *replaced)}
    for at, pair in reversed(list(enumerate(view.attributes))):
        if (key := pair.key) in stale:
            del view.attributes[at]
        elif key == _ORDINAL:
            pair.key = marks.UPSTREAM_ORDINAL.encode()
    return bytes(view.SerializeToString())


def _replace_payload(span: Span, view: Any) -> None:
    payload = view.SerializeToString()
    span.size += len(payload) - len(span.payload)
    span.payload = payload


def _cut_attributes(span: Span, owner: Any, longest: int, depth: int) -> None:
    for pair in owner.attributes:
        if len(value := pair.value) > longest:
            pair.value = _cut_any_value(span, value, longest, depth)


def _cut_any_value(span: Span, encoded: bytes, longest: int, depth: int) -> bytes:
    if len(encoded) <= longest or depth > _DEEPEST_CUT:
        return encoded
    try:
        value = _VIEWS["Value"].FromString(encoded)
    except DecodeError:
        return encoded
    if value.text:
        value.text = cut_value(span, value.text, longest)
    for at, element in enumerate(value.array.values):
        value.array.values[at] = _cut_any_value(span, element, longest, depth + 1)
    _cut_attributes(span, value.map, longest, depth + 1)
    return bytes(value.SerializeToString())
