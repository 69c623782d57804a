"""The output of the Python SDK's ConsoleSpanExporter."""

from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from gapline.audit.model import Source, Span, SpanDetail, SpanEvent
from gapline.audit.readers.json_spans import STATUS_CODES, JsonSpan, full_id, nanos, shaped
from gapline.audit.readers.marked import read_marks, run_id_of
from gapline.audit.readers.runs import Runs


class _Context(msgspec.Struct):
    trace_id: str
    span_id: str


class _Status(msgspec.Struct, frozen=True):
    status_code: str = ""
    description: str | None = None


class _Event(msgspec.Struct):
    name: str = ""
    timestamp: str | None = None
    attributes: dict[str, Any] | None = None


class _Span(msgspec.Struct):
    context: _Context
    name: str = ""
    parent_id: str | None = None
    start_time: str | None = None
    end_time: str | None = None
    status: _Status = _Status()
    attributes: dict[str, Any] | None = None
    events: list[_Event] = []
    resource: dict[str, Any] = {}


def is_console_span(document: dict[str, Any]) -> bool:
    context = document.get("context")
    return isinstance(context, dict) and "span_id" in context and "start_time" in document


def read_console_span(document: dict[str, Any], data: bytes, source: Source, runs: Runs) -> None:
    found, detail = _shaped(document), _detail(document)
    resource = found.resource.get("attributes")
    span = Span(
        trace_id=full_id(found.context.trace_id, 32) or "",
        span_id=full_id(found.context.span_id, 16) or "",
        parent_id=full_id(found.parent_id, 16),
        parent_is_remote=False,
        name=found.name,
        start=nanos(found.start_time),
        end=nanos(found.end_time),
        status=STATUS_CODES.get(found.status.status_code, 0),
        scope="",
        resource=resource if isinstance(resource, dict) else found.resource,
        event_count=len(detail.events),
        dropped_events=None,
        dropped_attributes=None,
        content=JsonSpan.keep(runs.store, [data], _detail),
        **read_marks(found.name, detail.attributes),
    )
    runs.add_span(span, run_id_of(detail.attributes), source, xxh3_64_intdigest(data))


def _shaped(document: Any) -> _Span:
    return shaped(document, _Span, "a span of the console exporter")


def _detail(document: Any) -> SpanDetail:
    span = _shaped(document)
    events = [SpanEvent(e.name, nanos(e.timestamp), e.attributes or {}) for e in span.events]
    return SpanDetail(span.attributes or {}, events, span.status.description or "")
