"""One walk over a request's log records, which turns them into the budget's items."""

from typing import Final, final

from librt.strings import read_i64_le
from mypy_extensions import i64

from gapline.budget.item import Item, Origin, lent_item
from gapline.budget.record_reading import RecordDescriber
from gapline.budget.run import is_trace_id
from gapline.otlp.framing import MalformedError, field_at, varint_at
from gapline.otlp.signals import Signal
from gapline.settings.model import PolicySettings
from gapline.wire import tags
from gapline.wire.attributes import WireAttributes
from gapline.wire.requests import RequestReader


@final
class RecordReader(RequestReader):
    """A record that passes unbudgeted still gets its trace id and its run's name."""

    def __init__(self, policy: PolicySettings) -> None:
        self._records: Final = RecordDescriber(policy)
        super().__init__(Signal.LOGS, "log records", self._records)
        self._found: Final = WireAttributes(self._records.classifier)

    def _end_request(self) -> None:
        self._found.begin(b"")

    def _read_item(self, data: bytes, at: i64, end: i64, origin: Origin) -> Item:
        item = lent_item(data, at, end, origin)
        found, describer = self._found, self._records
        name_start: i64 = 0
        name_end: i64 = 0
        severity: i64 = 0
        observed: i64 = 0
        found.begin(data)
        while at < end:
            tag, start, at = field_at(data, at, end)
            if tag == tags.RECORD_ATTRIBUTE:
                found.note(start, at)
            elif tag == tags.RECORD_TIME:
                item.end = read_i64_le(data, start)
            elif tag == tags.OBSERVED_TIME:
                observed = read_i64_le(data, start)
            elif tag == tags.SEVERITY:
                severity = varint_at(data, start, at)[0]
            elif tag == tags.RECORD_NAME:
                name_start, name_end = start, at
            elif tag == tags.RECORD_TRACE_ID:
                trace_id = self._read_trace_id(data, start, at)
                item.trace_id = trace_id if is_trace_id(trace_id) else b""
            elif tag == tags.BODY:
                self._read_body(data, start, at)
        item.start = item.end = item.end or observed
        if found.has(describer.name_slot):
            name = found.text(describer.name_slot)
            item.name = describer.name(name, 0, len(name))
        else:
            item.name = describer.name(data, name_start, name_end)
        describer.describe_record(item, found, severity)
        return item

    def _read_body(self, data: bytes, at: i64, end: i64) -> None:
        """The members of a map count as attributes. A damaged body costs nothing but itself."""
        try:
            while at < end:
                tag, within, at = field_at(data, at, end)
                while tag == tags.MAP and within < at:
                    inner_tag, start, within = field_at(data, within, at)
                    if inner_tag == tags.ELEMENT:
                        self._found.note(start, within)
        except MalformedError:
            return
