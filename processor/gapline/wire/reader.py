"""One walk over a request's spans, which turns them into the items that the budget decides on."""

from typing import Final, final

from librt.strings import read_i32_le, read_i64_be, read_i64_le
from mypy_extensions import i64

from gapline.budget.item import Item, Origin, lent_item
from gapline.budget.reading import Describer
from gapline.errors import TooManyItemsError
from gapline.fingerprints import fingerprint
from gapline.otlp.framing import field_at, varint_at
from gapline.otlp.signals import Signal
from gapline.settings.model import PolicySettings
from gapline.wire import tags
from gapline.wire.attributes import WireAttributes
from gapline.wire.requests import RequestReader, digest

MOST_EVENTS: Final = 500_000

_PARENT_IS_REMOTE: Final = 0x200
_ID_BYTES: Final = 8
# A copy of up to so many bytes costs less to make again, if the span stays, than to keep.
_CHEAPER_TO_COPY_AGAIN: Final = 960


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

    def _read_item(self, data: bytes, at: i64, end: i64, origin: Origin) -> Item:
        found, payload = self._of_span, data[at:end]
        item = lent_item(data, at, end, origin)
        item.digest = digest(payload) ^ origin.key | 1
        if end - at > _CHEAPER_TO_COPY_AGAIN:
            item.payload = payload
        name_start: i64 = 0
        name_end: i64 = 0
        status: i64 = 0
        found.begin(data)
        while at < end:
            tag, start, at = field_at(data, at, end)
            if tag == tags.ATTRIBUTE:
                found.note(start, at)
            elif tag == tags.EVENT:
                self._read_event(data, start, at, item)
            elif tag == tags.TRACE_ID:
                item.trace_id = self._read_trace_id(data, start, at)
            elif tag == tags.SPAN_ID:
                item.id = _read_id(data, start, at)
            elif tag == tags.PARENT_ID:
                item.parent = _read_id(data, start, at)
            elif tag == tags.NAME:
                name_start, name_end = start, at
            elif tag == tags.START:
                item.start = read_i64_le(data, start)
            elif tag == tags.END:
                item.end = read_i64_le(data, start)
            elif tag == tags.STATUS:
                status = _read_status(data, start, at, status)
            elif tag == tags.DROPPED_EVENTS:
                item.dropped_events = varint_at(data, start, at)[0] & 0xFFFFFFFF
            elif tag == tags.FLAGS:
                item.has_remote_parent = read_i32_le(data, start) & _PARENT_IS_REMOTE != 0
        item.name = self._describer.name(data, name_start, name_end)
        self._describer.describe(item, found, status)
        return item

    def _read_event(self, data: bytes, at: i64, end: i64, item: Item) -> None:
        if not self._events_left:
            raise TooManyItemsError(MOST_EVENTS, "span events")
        self._events_left -= 1
        found, size = self._of_event, end - at
        name_start: i64 = 0
        name_end: i64 = 0
        time: i64 = 0
        found.begin(data)
        while at < end:
            tag, start, at = field_at(data, at, end)
            if tag == tags.EVENT_ATTRIBUTE:
                found.note(start, at)
            elif tag == tags.EVENT_NAME:
                name_start, name_end = start, at
            elif tag == tags.EVENT_TIME:
                time = read_i64_le(data, start)
        name = self._describer.name(data, name_start, name_end)
        self._describer.add_event(item, name, found, time, size)


def _read_id(data: bytes, start: i64, end: i64) -> i64:
    if end - start == _ID_BYTES:
        return read_i64_be(data, start)
    # An id of another length is not valid, but it still tells who is whose child.
    return fingerprint(data, start, end) if end > start else i64(0)


def _read_status(data: bytes, at: i64, end: i64, code: i64) -> i64:
    """A span may give its status in parts, so one without a code leaves the earlier `code`."""
    while at < end:
        tag, start, at = field_at(data, at, end)
        if tag == tags.STATUS_CODE:
            code = varint_at(data, start, at)[0]
    return code
