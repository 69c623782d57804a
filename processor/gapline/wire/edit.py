"""Altering the few spans that lose something. Unknown fields stay as they are."""

from typing import Final, Protocol, final

from mypy_extensions import i64

from gapline import marks
from gapline.budget.item import Item
from gapline.content.node import Node
from gapline.history.repeats import Message
from gapline.otlp.framing import field_at, fields, framed, header, varint_at
from gapline.wire import tags
from gapline.wire.attributes import key_of
from gapline.wire.record_content import read_message
from gapline.wire.tree import close_span, open_span

_LARGEST_COUNT: Final = 2**32 - 1
_ORDINAL: Final = marks.ORDINAL.encode()
_UPSTREAM_ORDINAL: Final = marks.UPSTREAM_ORDINAL.encode()


class Shelf(Protocol):
    """Where held payloads wait when they are not in memory."""

    def load(self, item: Item) -> bytes | None:
        """None if it is lost."""

    def put_back(self, item: Item) -> None:
        """It was loaded and changed. Take it out of memory again, if that can be done."""


@final
class WireEditor:
    """The budget's `Editor`."""

    def __init__(self, shelf: Shelf | None = None) -> None:
        self.shelf = shelf

    def open(self, item: Item) -> Node | None:
        payload = self._payload(item)
        if payload is None:
            return None
        if item.trimmed_events():
            payload = without_trimmed_events(item, payload)
        return open_span(payload, item.event_traits())

    def close(self, item: Item, span: Node) -> None:
        was_shelved = item.payload is None
        item.payload = payload = close_span(span)
        item.weight, item.stored_in = len(payload), 0
        if was_shelved and self.shelf is not None:
            self.shelf.put_back(item)

    def message(self, item: Item) -> Message | None:
        payload = self._payload(item)
        message = read_message(payload) if payload is not None else None
        return message if message is not None and message.digest else None

    def _payload(self, item: Item) -> bytes | None:
        payload: bytes | None = item.payload
        return self.shelf.load(item) if payload is None and self.shelf is not None else payload


def without_trimmed_events(item: Item, payload: bytes) -> bytes:
    """They are added to its count of dropped events."""
    at, end = i64(0), i64(len(payload))
    parts: list[bytes] = []
    kept_from: i64 = 0
    dropped: i64 = 0
    number: i64 = 0
    unit: i64 = 0
    while at < end:
        tag, start, stop = field_at(payload, at, end)
        stays = tag != tags.DROPPED_EVENTS
        if not stays:
            dropped = varint_at(payload, start, stop)[0] & _LARGEST_COUNT
        if tag == tags.EVENT:
            while unit < len(item.events) and item.events[unit].stop <= number:
                unit += 1
            stays = unit < len(item.events) and item.events[unit].first <= number
            number += 1
        if not stays:
            if at > kept_from:
                parts.append(payload[kept_from:at])
            kept_from = stop
        at = stop
    parts.append(payload[kept_from:end])
    parts.append(header(tags.DROPPED_EVENTS, min(dropped + item.trimmed_events(), _LARGEST_COUNT)))
    return b"".join(parts)


def without_upstream_marks(payload: bytes, replaced: list[str], tag: i64) -> bytes:
    """Move an earlier stage's ordinal aside, and drop the marks that this stage writes anew."""
    stale = [_UPSTREAM_ORDINAL, *(key.encode() for key in replaced)]
    parts: list[bytes] = []
    for field in fields(payload):
        key = key_of(field.content()) if field.tag == tag else b""
        if key == _ORDINAL:
            rest = [part.whole() for part in fields(field.content()) if part.tag != tags.KEY]
            parts.append(framed(field.tag, framed(tags.KEY, _UPSTREAM_ORDINAL) + b"".join(rest)))
        elif key not in stale:
            parts.append(field.whole())
    return b"".join(parts)
