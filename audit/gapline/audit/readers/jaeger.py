"""Jaeger's JSON, as its UI downloads it and its query API answers."""

from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from gapline.audit.model import Shortfall, Source, Span, SpanDetail, SpanEvent
from gapline.audit.readers.json_spans import STATUS_CODES, JsonSpan, full_id, shaped
from gapline.audit.readers.marked import read_marks, run_id_of
from gapline.audit.readers.runs import Runs
from gapline.errors import BadInputError

_NANOS_PER_MICRO = 1000


class _Tag(msgspec.Struct):
    key: str
    value: Any = None


class _Log(msgspec.Struct):
    timestamp: int = 0
    fields: list[_Tag] | None = None


class _Reference(msgspec.Struct):
    refType: str
    traceID: str
    spanID: str


class _Span(msgspec.Struct):
    traceID: str
    spanID: str
    operationName: str = ""
    parentSpanID: str | None = None
    references: list[_Reference] | None = None
    startTime: int = 0
    duration: int = 0
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None
    processID: str = ""


class _Process(msgspec.Struct):
    serviceName: str = ""
    tags: list[_Tag] | None = None


class _Trace(msgspec.Struct):
    spans: list[dict[str, Any]] | None
    processes: dict[str, _Process] | None = None


class _Error(msgspec.Struct):
    msg: str = ""


class Answer(msgspec.Struct):
    data: list[dict[str, Any]] | None
    total: int = 0
    offset: int = 0
    errors: list[_Error] | None = None


def is_jaeger(document: dict[str, Any]) -> bool:
    traces = document.get("data")
    first = traces[0] if isinstance(traces, list) and traces else document
    is_trace = isinstance(first, dict) and "traceID" in first and "spans" in first
    return is_trace or {"data", "total", "errors"} <= document.keys()


def as_answer(document: Any) -> Answer:
    is_one_trace = isinstance(document, dict) and "spans" in document
    return Answer([document]) if is_one_trace else shaped(document, Answer, "an answer of Jaeger")


def read_answer(answer: Answer, source: Source, runs: Runs) -> None:
    traces = answer.data or []
    if answer.errors:
        reasons = "; ".join(dict.fromkeys(error.msg for error in answer.errors))
        source.fall_short(Shortfall.UNREAD_PAGE, f"Jaeger reported: {reasons}")
    elif answer.total > len(traces):
        detail = f"this page has {len(traces)} of {answer.total} traces"
        source.fall_short(Shortfall.UNREAD_PAGE, detail)
    for trace in traces:
        _read_trace(trace, source, runs)


def _read_trace(document: dict[str, Any], source: Source, runs: Runs) -> None:
    trace = shaped(document, _Trace, "a trace of Jaeger")
    resources = {
        process_id: {**_plain(process.tags), "service.name": process.serviceName}
        for process_id, process in (trace.processes or {}).items()
    }
    for member in trace.spans or ():
        try:
            found = shaped(member, _Span, "a span of Jaeger")
        except BadInputError as error:
            source.bad_lines.append({"line": 1, "error": str(error)})
            continue
        process_id = found.processID
        process = {process_id: document["processes"][process_id]} if process_id in resources else {}
        alone = _encode({**document, "spans": [member], "processes": process})
        tags = _plain(found.tags)
        failed = tags.get("error") in (True, "true")
        span = Span(
            trace_id=full_id(found.traceID, 32) or "",
            span_id=full_id(found.spanID, 16) or "",
            parent_id=full_id(found.parentSpanID or _parent_reference(found), 16),
            parent_is_remote=False,
            name=found.operationName,
            start=found.startTime * _NANOS_PER_MICRO or None,
            end=(found.startTime + found.duration) * _NANOS_PER_MICRO or None,
            status=STATUS_CODES.get("ERROR" if failed else str(tags.get("otel.status_code")), 0),
            scope=str(tags.get("otel.scope.name") or tags.get("otel.library.name") or ""),
            resource=resources.get(process_id, {}),
            event_count=len(found.logs or ()),
            dropped_events=None,
            dropped_attributes=None,
            content=JsonSpan.keep(runs.store, [alone], _detail),
            **read_marks(found.operationName, tags),
        )
        runs.add_span(span, run_id_of(tags), source, xxh3_64_intdigest(alone))


def _encode(document: Any) -> bytes:
    try:
        return msgspec.json.encode(document)
    except UnicodeEncodeError:
        raise BadInputError("a Jaeger trace holds text that is not UTF-8") from None


def _parent_reference(span: _Span) -> str | None:
    """A link is FOLLOWS_FROM, or leads to another trace."""
    parents = (r for r in span.references or () if r.refType == "CHILD_OF")
    return next((r.spanID for r in parents if r.traceID == span.traceID), None)


def _plain(tags: list[_Tag] | None) -> dict[str, Any]:
    return {tag.key: tag.value for tag in tags or ()}


def _detail(trace: Any) -> SpanDetail:
    span = shaped(trace["spans"][0], _Span, "a span of Jaeger")
    events = []
    for log in span.logs or ():
        fields = _plain(log.fields)
        name = str(fields.pop("event", ""))
        events.append(SpanEvent(name, log.timestamp * _NANOS_PER_MICRO or None, fields))
    tags = _plain(span.tags)
    return SpanDetail(tags, events, str(tags.get("otel.status_description", "")))
