"""One walk over a request's spans, which turns them into the items that the budget decides on."""

from typing import Final, final

from librt.strings import read_i32_le, read_i64_be
from mypy_extensions import i64

from gapline.budget.item import Item, Origin
from gapline.budget.reading import Describer
from gapline.errors import TooManyItemsError
from gapline.hashtable import fingerprint
from gapline.otlp.cursor import Cursor
from gapline.otlp.signals import Signal
from gapline.settings.model import PolicySettings
from gapline.wire import tags
from gapline.wire.attributes import WireAttributes
from gapline.wire.requests import RequestReader, digest, seek

MOST_EVENTS: Final = 500_000

_PARENT_IS_REMOTE: Final = 0x200
_ID_BYTES: Final = 8


@final
class SpanReader(RequestReader):
    def __init__(self, policy: PolicySettings) -> None:
        describer = Describer(policy)
        super().__init__(Signal.TRACES, "spans", describer)
        self._of_span = WireAttributes(describer.classifier)
        self._of_event = WireAttributes(describer.classifier)
        self._events_left: i64 = MOST_EVENTS

    def _end_request(self) -> None:
        self._of_span.begin(b"")
        self._of_event.begin(b"")
        self._events_left = MOST_EVENTS

    def _read_item(self, cursor: Cursor, end: i64, origin: Origin) -> Item:
        data, found = cursor.data, self._of_span
        payload = data[cursor.at : end]
        item = Item(payload, origin)
        item.weight = item.size = len(payload)
        item.digest = digest(payload) ^ origin.key | 1
        name_start: i64 = 0
        name_end: i64 = 0
        status: i64 = 0
        found.begin(data)
        while cursor.at < end:
            tag = cursor.varint(end)
            if tag == tags.ATTRIBUTE:
                found.note(cursor, cursor.content_end(end))
            elif tag == tags.EVENT:
                self._read_event(cursor, cursor.content_end(end), item)
            elif tag == tags.TRACE_ID:
                item.trace_id = self._read_trace_id(cursor, cursor.content_end(end))
            elif tag == tags.SPAN_ID:
                item.id = _read_id(cursor, cursor.content_end(end))
            elif tag == tags.PARENT_ID:
                item.parent = _read_id(cursor, cursor.content_end(end))
            elif tag == tags.NAME:
                name_end = cursor.content_end(end)
                name_start, cursor.at = cursor.at, name_end
            elif tag == tags.START:
                item.start = cursor.fixed64(end)
            elif tag == tags.END:
                item.end = cursor.fixed64(end)
            elif tag == tags.STATUS:
                status_end = cursor.content_end(end)
                while seek(cursor, tags.STATUS_CODE, status_end):
                    status = cursor.varint(status_end)
            elif tag == tags.DROPPED_EVENTS:
                item.dropped_events = cursor.varint(end) & 0xFFFFFFFF
            else:
                cursor.skip(tag, end)
                if tag == tags.FLAGS:
                    flags = read_i32_le(data, cursor.at - 4)
                    item.has_remote_parent = flags & _PARENT_IS_REMOTE != 0
        item.name = self._describer.name(data, name_start, name_end)
        self._describer.describe(item, found, status)
        return item

    def _read_event(self, cursor: Cursor, end: i64, item: Item) -> None:
        if not self._events_left:
            raise TooManyItemsError(MOST_EVENTS, "span events")
        self._events_left -= 1
        found, size = self._of_event, end - cursor.at
        name_start: i64 = 0
        name_end: i64 = 0
        time: i64 = 0
        found.begin(cursor.data)
        while cursor.at < end:
            tag = cursor.varint(end)
            if tag == tags.EVENT_ATTRIBUTE:
                found.note(cursor, cursor.content_end(end))
            elif tag == tags.EVENT_NAME:
                name_end = cursor.content_end(end)
                name_start, cursor.at = cursor.at, name_end
            elif tag == tags.EVENT_TIME:
                time = cursor.fixed64(end)
            else:
                cursor.skip(tag, end)
        name = self._describer.name(cursor.data, name_start, name_end)
        self._describer.add_event(item, name, found, time, size)


def _read_id(cursor: Cursor, end: i64) -> i64:
    start, cursor.at = cursor.at, end
    if end - start == _ID_BYTES:
        return read_i64_be(cursor.data, start)
    # An id of another length is not valid, but it still tells who is whose child.
    return fingerprint(cursor.data, start, end) if end > start else i64(0)
