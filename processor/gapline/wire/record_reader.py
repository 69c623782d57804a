"""One walk over a request's log records, which turns them into the budget's items."""

from typing import Final, final

from mypy_extensions import i64

from gapline.budget.item import Item, Origin
from gapline.budget.record_reading import RecordDescriber
from gapline.budget.run import is_trace_id
from gapline.otlp.cursor import Cursor, MalformedError
from gapline.otlp.signals import Signal
from gapline.settings.model import PolicySettings
from gapline.wire import tags
from gapline.wire.attributes import WireAttributes
from gapline.wire.requests import RequestReader, seek


@final
class RecordReader(RequestReader):
    """A record that passes unbudgeted still gets its trace id and its run's name."""

    def __init__(self, policy: PolicySettings) -> None:
        self._records: Final = RecordDescriber(policy)
        super().__init__(Signal.LOGS, "log records", self._records)
        self._found: Final = WireAttributes(self._records.classifier)

    def _end_request(self) -> None:
        self._found.begin(b"")

    def _read_item(self, cursor: Cursor, end: i64, origin: Origin) -> Item:
        payload = cursor.data[cursor.at : end]
        item = Item(payload, origin)
        item.weight = item.size = len(payload)
        data, found, describer = cursor.data, self._found, self._records
        name_start: i64 = 0
        name_end: i64 = 0
        severity: i64 = 0
        observed: i64 = 0
        found.begin(data)
        while cursor.at < end:
            tag = cursor.varint(end)
            if tag == tags.RECORD_ATTRIBUTE:
                found.note(cursor, cursor.content_end(end))
            elif tag == tags.RECORD_TIME:
                item.end = cursor.fixed64(end)
            elif tag == tags.OBSERVED_TIME:
                observed = cursor.fixed64(end)
            elif tag == tags.SEVERITY:
                severity = cursor.varint(end)
            elif tag == tags.RECORD_NAME:
                name_end = cursor.content_end(end)
                name_start, cursor.at = cursor.at, name_end
            elif tag == tags.RECORD_TRACE_ID:
                trace_id = self._read_trace_id(cursor, cursor.content_end(end))
                item.trace_id = trace_id if is_trace_id(trace_id) else b""
            elif tag == tags.BODY:
                self._read_body(cursor, cursor.content_end(end))
            else:
                cursor.skip(tag, end)
        item.start = item.end = item.end or observed
        if found.has(describer.name_slot):
            name = found.text(describer.name_slot)
            item.name = describer.name(name, 0, len(name))
        else:
            item.name = describer.name(data, name_start, name_end)
        describer.describe_record(item, found, severity)
        return item

    def _read_body(self, cursor: Cursor, end: i64) -> None:
        """The members of a map count as attributes. A damaged body costs nothing but itself."""
        try:
            while seek(cursor, tags.MAP, end):
                map_end = cursor.content_end(end)
                while seek(cursor, tags.ELEMENT, map_end):
                    self._found.note(cursor, cursor.content_end(map_end))
        except MalformedError:
            cursor.at = end
