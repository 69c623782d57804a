"""Event logs: one JSON object a line, in arrival order."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from gapline import marks
from gapline.audit.model import Event, Source
from gapline.audit.readers.exported import read_exported_span
from gapline.audit.readers.runs import ReceiptLine, Runs
from gapline.errors import BadInputError
from gapline.otlp.json.syntax import parse_leniently

REQUIRED = ("span_id", "event")
_IDS = ("span_id", "parent_span_id", "trace_id", "run_id", "runId", "call_id", "tool_call_id")
_Text = Annotated[str, msgspec.Meta(min_length=1)]


class Line(Event, gc=False):
    """An event, with what is needed only to read it."""

    event: _Text
    span_id: _Text
    runId: str | None = None
    tool_call_id: str | None = None
    stage: Any = None
    ordinal: Any = msgspec.field(default=msgspec.UNSET, name=marks.ORDINAL)


decode_line: Callable[[bytes], Line] = msgspec.json.Decoder(Line, float_hook=Decimal).decode


def decode_unusual_line(data: bytes) -> Line:
    """For what `decode_line` refuses: ids that are numbers, or our keys put to another use."""
    fields = parse_leniently(data, Decimal)
    known = {key: fields[key] for key in ("ts", marks.ORDINAL) if key in fields}
    for key in ("event", "host", *_IDS):
        value = fields.get(key)
        if type(value) in (str, int):
            known[key] = str(value).encode(errors="replace").decode()
        elif value is not None and key in (*REQUIRED, "parent_span_id"):
            raise BadInputError(f"{key} must be a string or a whole number, not {value!r:.60}")
    known["parent_is_remote"] = fields.get("parent_is_remote") is True
    return msgspec.convert(known, Line)


class EventLog:
    """Gathers the lines of one source."""

    def __init__(self, source: Source, runs: Runs) -> None:
        self._source = source
        self._runs = runs
        self._keep = runs.store.put
        self.events: list[Event] = []
        self._receipts: list[tuple[ReceiptLine, int]] = []
        # Lines of our own exporter, by span, until the span's last line is there.
        self._partial: dict[tuple[Any, ...], list[tuple[Line, bytes]]] = {}

    def add(self, line: Line, data: bytes) -> None:
        if line.ordinal is not msgspec.UNSET:
            self._add_exported(line, data)
            return
        line.offset, line.size = self._keep(data), len(data)
        if line.runId or line.tool_call_id:
            line.run_id, line.call_id = line.run_id or line.runId, line.call_id or line.tool_call_id
        self.events.append(line)

    def add_receipt(self, fields: dict[str, Any], data: bytes) -> None:
        if marks.ORDINAL in fields:
            read_exported_span([data], self._source, self._runs)
        else:
            self._receipts.append((ReceiptLine(fields, data, self._source), len(self.events)))

    def finish(self) -> None:
        # What never became a span is audited line by line, which shows what it lacks.
        for lines in self._partial.values():
            for line, data in lines:
                line.ordinal = msgspec.UNSET
                self.add(line, data)
        for key in ("trace_id", "run_id"):
            _inherit(self.events, key)
        self._runs.add_events(self._source, self.events, self._receipts)

    def _add_exported(self, line: Line, data: bytes) -> None:
        key = (line.trace_id, line.span_id, str(line.ordinal))
        if line.event == "span_start":
            self._partial.pop(key, None)  # a write that was torn, and is now repeated
        lines = self._partial.setdefault(key, [])
        lines.append((line, data))
        if line.event == "span_end":
            kinds = [each.event for each, _ in lines]
            if kinds[0] == "span_start" and kinds.count("tool_call") == kinds.count("tool_result"):
                with suppress(BadInputError):
                    read_exported_span([data for _, data in lines], self._source, self._runs)
                    del self._partial[key]


def _inherit(events: list[Event], key: str) -> None:
    """Many writers name the trace or run on a span's first line only, or on the root's."""
    values = list(map(attrgetter(key), events))
    if all(values) or not any(values):
        return
    named = set(values) - {None, ""}
    only = named.pop() if len(named) == 1 else None
    latest = {
        e.span_id: value for e, value in zip(events[::-1], values[::-1], strict=True) if value
    }
    for event, value in zip(events, values, strict=True):
        value = value or only or latest.get(event.span_id) or latest.get(event.parent_span_id or "")
        if value:
            latest[event.span_id] = value
            setattr(event, key, value)
