"""Opening and altering the few spans that lose something. Unknown fields stay as they are."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

from google.protobuf.message import DecodeError

from gapline import marks
from gapline.budget.cutting import cut_value
from gapline.budget.span import Detail, Span, going
from gapline.conventions.table import ConventionTable
from gapline.otlp import origins
from gapline.otlp.schema import define
from gapline.otlp.weighing import Scale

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
_ONES = re.compile(b"\x01+")
_ORDINAL = marks.ORDINAL.encode()


class WireMedium:
    """The budget's `Medium` for spans whose payload is protobuf."""

    def __init__(self, conventions: ConventionTable) -> None:
        self._scale = Scale(conventions)

    def describe(self, spans: Sequence[Span]) -> Detail:
        return self._scale.weigh(spans)

    def trim(self, span: Span) -> Detail:
        view = _VIEWS["Events"].FromString(span.payload)
        events, goes = view.events, going(span)
        first, last = goes.index(1), goes.rindex(1)
        detail = Detail(times=[_VIEWS["Timed"].FromString(events[at]).time for at in (first, last)])
        if self._scale.may_name_calls(span):
            gone = list(compress(events[:], goes))
            detail.call_ids = self._scale.call_ids(compress(span.event_names, goes), gone)
        for stretch in reversed(list(_ONES.finditer(goes))):
            del events[stretch.start() : stretch.end()]
        view.dropped = min(view.dropped + goes.count(1), _LARGEST_COUNT)
        _replace_payload(span, view)
        return detail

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

    def origin_size(self, origin: bytes) -> int:
        return len(origin)

    def own_origin(self, origin: bytes) -> bytes:
        return origins.with_own_scope(origin)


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
