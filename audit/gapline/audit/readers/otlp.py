"""Spans and log records from OTLP requests."""

from functools import partial
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from xxhash import xxh3_64_intdigest

from gapline.audit.model import LogDetail, LogRecord, Source, Span, SpanDetail, SpanEvent
from gapline.audit.readers.marked import read_marks, run_id_of
from gapline.audit.readers.runs import Runs
from gapline.audit.store import Store
from gapline.errors import BadInputError
from gapline.otlp.attributes import text
from gapline.otlp.json import to_json
from gapline.otlp.messages import SHALLOW, Messages
from gapline.otlp.signals import Signal
from gapline.otlp.values import PARENT_IS_REMOTE, hex_id, plain_attributes, plain_value

_ENVELOPES = Messages(
    opaque=["trace.v1.Span", "logs.v1.LogRecord", "common.v1.KeyValue", "common.v1.AnyValue"]
)
_parse_span = SHALLOW["trace.v1.Span"].FromString
_parse_log = SHALLOW["logs.v1.LogRecord"].FromString


class _WireSpan(msgspec.Struct, gc=False):
    store: Store
    offset: int
    size: int
    envelope: bytes  # a request with this span's resource and scope, and no spans

    def detail(self) -> SpanDetail:
        span = _parse_span(self.store.get(self.offset, self.size))
        events = [
            SpanEvent(
                text(event.name),
                event.time_unix_nano or None,
                plain_attributes(event.attributes[:]),
                event.dropped_attributes_count,
            )
            for event in span.events[:]
        ]
        return SpanDetail(plain_attributes(span.attributes[:]), events, text(span.status.message))

    def json_lines(self) -> list[bytes]:
        request = _ENVELOPES.parse(Signal.TRACES, self.envelope)
        request.resource_spans[0].scope_spans[0].spans.append(
            self.store.get(self.offset, self.size)
        )
        return [to_json(Signal.TRACES, request.SerializeToString())]


def read_request(signal: Signal, request: bytes, source: Source, runs: Runs) -> None:
    try:
        if signal is Signal.TRACES:
            _read_spans(request, source, runs)
        elif signal is Signal.LOGS:
            _read_logs(request, source, runs)
    except DecodeError as error:
        raise BadInputError(f"not valid OTLP {signal} in protobuf: {error}") from None


def _read_spans(request: bytes, source: Source, runs: Runs) -> None:
    for group in _ENVELOPES.parse(Signal.TRACES, request).resource_spans:
        resource = plain_attributes(group.resource.attributes[:])
        for scoped in group.scope_spans:
            scope, envelope = text(scoped.scope.name), _envelope(group, scoped)
            for wire in scoped.spans[:]:
                message = _parse_span(wire)
                name = text(message.name)
                ours = plain_attributes(each for each in message.attributes[:] if b"gap." in each)
                span = Span(
                    trace_id=hex_id(message.trace_id) or "",
                    span_id=hex_id(message.span_id) or "",
                    parent_id=hex_id(message.parent_span_id),
                    parent_is_remote=bool(message.flags & PARENT_IS_REMOTE),
                    name=name,
                    start=message.start_time_unix_nano or None,
                    end=message.end_time_unix_nano or None,
                    status=message.status.code,
                    scope=scope,
                    resource=resource,
                    event_count=len(message.events),
                    dropped_events=message.dropped_events_count,
                    dropped_attributes=message.dropped_attributes_count,
                    content=_WireSpan(runs.store, runs.store.put(wire), len(wire), envelope),
                    **read_marks(name, ours),
                )
                runs.add_span(span, run_id_of(ours), source, xxh3_64_intdigest(wire))


def _envelope(group: Any, scoped: Any) -> bytes:
    request = _ENVELOPES.requests[Signal.TRACES]()
    copy = request.resource_spans.add(resource=group.resource, schema_url=group.schema_url)
    copy.scope_spans.add(scope=scoped.scope, schema_url=scoped.schema_url)
    return bytes(request.SerializeToString())


def _read_logs(request: bytes, source: Source, runs: Runs) -> None:
    for group in _ENVELOPES.parse(Signal.LOGS, request).resource_logs:
        resource = plain_attributes(group.resource.attributes[:])
        for scoped in group.scope_logs:
            scope = text(scoped.scope.name)
            for wire in scoped.log_records[:]:
                message = _parse_log(wire)
                named = plain_attributes(a for a in message.attributes[:] if b"event.name" in a)
                record = LogRecord(
                    trace_id=hex_id(message.trace_id),
                    span_id=hex_id(message.span_id),
                    event_name=text(message.event_name) or str(named.get("event.name", "")),
                    time=message.time_unix_nano or message.observed_time_unix_nano or None,
                    scope=scope,
                    resource=resource,
                    detail=partial(_log_detail, runs.store, runs.store.put(wire), len(wire)),
                )
                runs.add_log(record, source)


def _log_detail(store: Store, offset: int, size: int) -> LogDetail:
    message = _parse_log(store.get(offset, size))
    return LogDetail(plain_value(message.body), plain_attributes(message.attributes[:]))
