"""Event logs: one JSON object a line, in arrival order."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Annotated, Any

import msgspec
from msgspec import UNSET

from gapline import marks
from gapline.audit.model import Event, Format, Source
from gapline.audit.readers.exported import read_exported_span
from gapline.audit.readers.marked import with_whole_counts
from gapline.audit.readers.runs import ReceiptLine, Runs
from gapline.errors import BadInputError
from gapline.otlp.files import Record
from gapline.otlp.json.syntax import parse_leniently
from gapline.otlp.memo import short_memo

REQUIRED = ("span_id", "event")
_IDS = ("span_id", "parent_span_id", "trace_id", "run_id", "runId", "call_id", "tool_call_id")
_BATCH_LINES = 1024
_BATCH_LINE_BYTES = 2**14
_Text = Annotated[str, msgspec.Meta(min_length=1)]


class Line(Event, gc=False):
    """An event, with what is needed only to read it."""

    event: _Text
    span_id: _Text
    runId: str | None = None
    tool_call_id: str | None = None
    stage: Any = None
    ordinal: Any = msgspec.field(default=UNSET, name=marks.ORDINAL)


_decode = msgspec.json.Decoder(Line, float_hook=str).decode


def _kind(event: str) -> str:
    """A `TOOL_CALL` that passed for some other event would make a broken log look sound."""
    plain = event.strip().lower()
    return plain if plain in ("span_start", "span_end", "tool_call", "tool_result") else event


_kinds = short_memo(_kind, size_of_key=len)


def _decode_leniently(data: bytes) -> Line:
    """For what `_decode` refuses: ids that are numbers, or our keys put to another use."""
    fields = parse_leniently(data, str)
    known = {
        key: fields[key] for key in ("ts", "tool", "ok", marks.KIND, marks.ORDINAL) if key in fields
    }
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
        self._events: list[Event] = []
        self._names_runs = False
        # Decoded and as written, until there are enough to store in one go.
        self._lines: list[Line] = []
        self._texts: list[bytes] = []
        self._receipts: list[tuple[ReceiptLine, int]] = []
        # Lines of our own exporter, by span, until the span's last line is there.
        self._partial: dict[tuple[Any, ...], list[tuple[Line, bytes]]] = {}

    def take_usual_lines(self, records: Iterable[Record]) -> Iterator[Record]:
        """Yields the records that need a closer look, and all until one proves to be an event."""
        source, event_log, lines, texts = self._source, Format.EVENT_LOG, self._lines, self._texts
        for record in records:
            data = record.data
            try:
                line = _decode(data) if source.format is event_log else None
            except (ValueError, RecursionError):
                line = None
            if line is None or line.stage == "gap":
                yield record
            elif line.ordinal is not UNSET:
                self._add_exported(line, data)
            else:
                lines.append(line)
                texts.append(data)
                if len(lines) >= _BATCH_LINES or len(data) > _BATCH_LINE_BYTES:
                    self._flush()

    def add_unusual_line(self, data: bytes) -> None:
        line = _decode_leniently(data)
        if line.ordinal is UNSET:
            self._add(line, data)
        else:
            self._add_exported(line, data)

    def add_receipt(self, fields: dict[str, Any], data: bytes) -> None:
        if marks.ORDINAL in fields:
            read_exported_span([data], self._source, self._runs)
        else:
            self._flush()
            self._receipts.append(
                (ReceiptLine(with_whole_counts(fields), data, self._source), len(self._events))
            )

    def finish(self) -> None:
        self._flush()
        # What never became a span is audited line by line, which shows what it lacks.
        for lines in self._partial.values():
            for line, data in lines:
                self._add(line, data)
        if self._names_runs:
            _inherit(self._events, "trace_id")
            _inherit(self._events, "run_id")
        self._runs.add_events(self._source, self._events, self._receipts, self._names_runs)

    def _add(self, line: Line, data: bytes) -> None:
        self._lines.append(line)
        self._texts.append(data)
        self._flush()

    def _flush(self) -> None:
        offset = self._runs.store.put(b"".join(self._texts))
        # Sharing the texts that recur saves a third of the memory.
        share: Callable[[Any, Any], Any] = {}.setdefault
        for line, size in zip(self._lines, map(len, self._texts), strict=True):
            line.offset = offset
            line.size = size
            offset += size
            line.event = _kinds[line.event]
            line.span_id = share(line.span_id, line.span_id)
            line.parent_span_id = share(line.parent_span_id, line.parent_span_id)
            if line.trace_id or line.run_id or line.runId:
                self._names_runs = True
                run_id = line.run_id or line.runId
                line.run_id, line.runId = share(run_id, run_id), None
                line.trace_id = share(line.trace_id, line.trace_id)
            if line.tool_call_id:
                line.call_id = line.call_id or line.tool_call_id
        self._events += self._lines
        self._lines.clear()
        self._texts.clear()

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
