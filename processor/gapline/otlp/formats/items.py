"""Single spans and log records as wire bytes: making them, and gathering them into requests."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import msgspec

from gapline.errors import BadInputError
from gapline.otlp.formats.traits import Format, Shortfall
from gapline.otlp.framing import framed
from gapline.otlp.messages import SHALLOW, Messages
from gapline.otlp.signals import Signal
from gapline.otlp.times import iso_nanos
from gapline.otlp.values import PARENT_IS_REMOTE, any_value, wire_attributes, wire_text

T = TypeVar("T")
Attributes = Mapping[str, Any]

ENVELOPES = Messages(
    opaque=["trace.v1.Span", "logs.v1.LogRecord", "common.v1.KeyValue", "common.v1.AnyValue"]
)
"""Requests with their spans and log records left as bytes."""

STATUS_ERROR = 2
STATUS_CODES = {"OK": 1, "ERROR": STATUS_ERROR}
SPAN_KINDS = {"INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}
NANOS_PER_MICRO = 1000

_Span, _LogRecord = SHALLOW["trace.v1.Span"], SHALLOW["logs.v1.LogRecord"]
_REMOTENESS_IS_KNOWN = 0x100
_EVENT_NAME_TAG = 0x62
_SPANS_A_REQUEST = 512
_STILL_OPEN = 2**64


class Decoded(NamedTuple):
    signal: Signal
    request: bytes
    format: Format


class Problem(NamedTuple):
    """What is wrong with part of a record, whose other parts can be read."""

    cause: str
    shortfall: Shortfall | None = None


class Item(NamedTuple):
    signal: Signal
    envelope: bytes  # a request with this item's resource and scope, and no items
    wire: bytes


class Origin(NamedTuple):
    resource: Attributes = {}
    scope: str = ""
    scope_version: str = ""


class PlainEvent(NamedTuple):
    name: str
    time: int
    attributes: Attributes
    dropped_attributes: int = 0


class PlainLink(NamedTuple):
    trace_id: str
    span_id: str
    attributes: Attributes = {}


class PlainSpan(msgspec.Struct, kw_only=True):
    """Ids are hex. Times are Unix nanoseconds, and 0 when not recorded."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start: int
    end: int
    attributes: dict[str, Any]
    origin: Origin = Origin()
    events: list[PlainEvent] = []
    links: list[PlainLink] = []
    kind: int = 0
    status: int = 0
    status_message: str = ""
    parent_is_remote: bool = False
    dropped_attributes: int = 0
    dropped_events: int = 0

    def item(self) -> Item:
        span = _Span(
            trace_id=_id(self.trace_id, 16),
            span_id=_id(self.span_id, 8),
            parent_span_id=_id(self.parent_id, 8),
            flags=PARENT_IS_REMOTE | _REMOTENESS_IS_KNOWN if self.parent_is_remote else 0,
            name=wire_text(self.name),
            kind=self.kind,
            start_time_unix_nano=self.start,
            end_time_unix_nano=self.end,
            attributes=wire_attributes(self.attributes),
            dropped_attributes_count=self.dropped_attributes,
            dropped_events_count=self.dropped_events,
            status={"code": self.status, "message": wire_text(self.status_message)},
        )
        for event in self.events:
            span.events.add(
                name=wire_text(event.name),
                time_unix_nano=event.time,
                attributes=wire_attributes(event.attributes),
                dropped_attributes_count=event.dropped_attributes,
            )
        for link in self.links:
            span.links.add(
                trace_id=_id(link.trace_id, 16),
                span_id=_id(link.span_id, 8),
                attributes=wire_attributes(link.attributes),
            )
        return _item(Signal.TRACES, self.origin, span)


class PlainLog(msgspec.Struct, kw_only=True):
    trace_id: str | None
    span_id: str | None
    time: int
    event_name: str
    severity: int
    body: Any
    attributes: Attributes
    origin: Origin

    def item(self) -> Item:
        record = _LogRecord(
            trace_id=_id(self.trace_id, 16),
            span_id=_id(self.span_id, 8),
            time_unix_nano=self.time,
            severity_number=self.severity,
            body=any_value(self.body),
            attributes=wire_attributes(self.attributes),
        )
        if self.event_name:  # As bytes, since opentelemetry-proto 1.30 does not know the field.
            record.MergeFromString(framed(_EVENT_NAME_TAG, wire_text(self.event_name)))
        return _item(Signal.LOGS, self.origin, record)


def translate_each(
    members: Iterable[Any],
    shape: type[T],
    what: str,
    translate: Callable[[T], PlainSpan | PlainLog],
) -> Iterator[Item | Problem]:
    """A member that is not `what` it should be costs only itself."""
    for member in members:
        try:
            yield translate(shaped(member, shape, what)).item()
        except BadInputError as error:
            yield Problem(str(error))
        except (ValueError, OverflowError):  # protobuf's word for a negative time, say
            yield Problem(f"not {what}: a time or a count is out of range")


def shaped(document: Any, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(document, shape, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BadInputError(f"not {what}: {error}") from None


def nanos(iso_time: str | None) -> int:
    try:
        return int(iso_nanos(iso_time.strip())) if iso_time else 0
    except ValueError:
        raise BadInputError(f"{iso_time!a:.60} is not an ISO 8601 time") from None


def _id(digits: str | None, size: int) -> bytes:
    """Jaeger leaves out leading zeros, and Python writes `0x`."""
    try:
        number = int(digits or "0", 16)
        return number.to_bytes(size) if number else b""
    except (ValueError, OverflowError):
        raise BadInputError(f"{digits!a:.60} is not an id of {2 * size} hex digits") from None


def _item(signal: Signal, origin: Origin, message: Any) -> Item:
    request = ENVELOPES.requests[signal]()
    resource = {"attributes": wire_attributes(origin.resource)}
    scope = {"name": wire_text(origin.scope), "version": wire_text(origin.scope_version)}
    if signal is Signal.TRACES:
        request.resource_spans.add(resource=resource).scope_spans.add(scope=scope)
    else:
        request.resource_logs.add(resource=resource).scope_logs.add(scope=scope)
    return Item(signal, request.SerializeToString(), message.SerializeToString())


def envelope_of(group: Any, scoped: Any) -> bytes:
    """For the spans of one resource and scope in a request parsed with `ENVELOPES`."""
    request = ENVELOPES.requests[Signal.TRACES]()
    copy = request.resource_spans.add(resource=group.resource, schema_url=group.schema_url)
    copy.scope_spans.add(scope=scoped.scope, schema_url=scoped.schema_url)
    return bytes(request.SerializeToString())


def request_of(items: Iterable[Item]) -> bytes:
    """Items of one signal, in their order."""
    parts = []
    for (signal, envelope), same in groupby(items, key=lambda item: item[:2]):
        request = ENVELOPES.parse(signal, envelope)
        wires = [item.wire for item in same]
        if signal is Signal.TRACES:
            request.resource_spans[0].scope_spans[0].spans.extend(wires)
        else:
            request.resource_logs[0].scope_logs[0].log_records.extend(wires)
        parts.append(request.SerializeToString())
    return b"".join(parts)


def sending_order(start: int | None, end: int | None) -> tuple[int, int]:
    """A span is sent when it ends. Of two that end together, the one inside the other is first."""
    return end or _STILL_OPEN, -(start or 0)


def in_sending_order(requests: Iterable[bytes]) -> Iterator[bytes]:
    def order(item: Item) -> tuple[int, int]:
        span = _Span.FromString(item.wire)
        return sending_order(span.start_time_unix_nano, span.end_time_unix_nano)

    items: list[Item] = []
    for request in requests:
        for group in ENVELOPES.parse(Signal.TRACES, request).resource_spans:
            for scoped in group.scope_spans:
                envelope = envelope_of(group, scoped)
                items += (Item(Signal.TRACES, envelope, wire) for wire in scoped.spans)
    items.sort(key=order)
    for start in range(0, len(items), _SPANS_A_REQUEST):
        yield request_of(items[start : start + _SPANS_A_REQUEST])
