"""Putting the lines that the event-log exporter wrote back together into spans.

Those lines are written when a span ends, so their order says nothing about the times inside it.
As spans they are audited exactly like the OTLP that they came from.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from gapline import marks
from gapline.audit.model import Source, Span, SpanDetail, SpanEvent
from gapline.audit.readers.json_spans import STATUS_CODES, JsonSpan, nanos, shaped
from gapline.audit.readers.marked import as_ordinal, read_marks
from gapline.audit.readers.runs import Runs
from gapline.otlp.json import parse_json


class _Line(msgspec.Struct):
    event: str = ""
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    parent_is_remote: bool = False
    run_id: str | None = None
    ordinal: int | None = msgspec.field(default=None, name=marks.ORDINAL)
    ts: str | None = None
    end_ts: str | None = None
    name: str = ""
    scope: str = ""
    resource: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    status: str = ""
    status_message: str = ""
    dropped_events: int = 0
    dropped_attributes: int = 0


def read_exported_span(lines: Sequence[bytes], source: Source, runs: Runs) -> None:
    """`lines` run from a span_start to its span_end, or are one receipt."""
    documents = [parse_json(line) for line in lines]
    first, last, detail = _shaped(documents[0]), _shaped(documents[-1]), _detail(*documents)
    marked = read_marks(first.name, first.attributes)
    marked["ordinal"] = as_ordinal(first.ordinal)
    if is_receipt := documents[0].get("stage") == "gap":
        placing = _Line.__struct_encode_fields__
        marked["receipt"] = {k: v for k, v in documents[0].items() if k not in placing}
    span = Span(
        trace_id=first.trace_id or "",
        span_id=first.span_id or "",
        parent_id=first.parent_span_id,
        parent_is_remote=first.parent_is_remote,
        name=marks.RECEIPT_NAME if is_receipt else first.name,
        start=nanos(first.ts),
        end=nanos(last.end_ts or last.ts),
        status=STATUS_CODES.get(last.status.upper(), 0),
        scope=first.scope,
        resource=first.resource,
        event_count=len(detail.events),
        dropped_events=last.dropped_events,
        dropped_attributes=first.dropped_attributes,
        content=JsonSpan.keep(runs.store, lines, _detail),
        **marked,
    )
    runs.add_span(span, first.run_id, source, xxh3_64_intdigest(b"".join(lines)))


def _shaped(document: Any) -> _Line:
    return shaped(document, _Line, "a line as the event-log exporter writes it")


def _detail(*documents: Any) -> SpanDetail:
    lines = [_shaped(document) for document in documents]
    events = [
        SpanEvent(line.name, nanos(line.ts), line.attributes, line.dropped_attributes)
        for line in lines
        if line.event == "span_event"
    ]
    return SpanDetail(lines[0].attributes, events, lines[-1].status_message)
