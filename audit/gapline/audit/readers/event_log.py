"""Event logs: one JSON object a line, in arrival order."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Annotated, Any

import msgspec
from msgspec import UNSET

from gapline import marks
from gapline.audit.model import EVENT_LOG, Event, Reading, StoredReceipt
from gapline.audit.readers.exported import read_exported_span
from gapline.audit.readers.marked import with_whole_counts
from gapline.audit.readers.runs import Runs
from gapline.errors import BadInputError
from gapline.otlp.json.syntax import REFUSED, parse_leniently
from gapline.otlp.memo import Memo
from gapline.otlp.records import Lines, Record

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
    ordinal: Any = msgspec.field(default=UNSET, name=marks.ORDINAL)


_decoder = msgspec.json.Decoder(Line, float_hook=str)


def _kind(event: str) -> str:
    """A `TOOL_CALL` that passed for some other event would make a broken log look sound."""
    plain = event.strip().lower()
    return plain if plain in ("span_start", "span_end", "tool_call", "tool_result") else event


_kinds = Memo(_kind)


def _decode_leniently(data: bytes) -> Line:
    """For what `_decoder` refuses: ids that are numbers, or our keys put to another use."""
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


def _decode_if_usual(data: bytes) -> Line | None:
    try:
        return _decoder.decode(data)
    except REFUSED:
        return None


class EventLog:
    """Gathers the lines of one source."""

    def __init__(self, reading: Reading, runs: Runs) -> None:
        self._reading = reading
        self._runs = runs
        self._events: list[Event] = []
        self._names_runs = False
        self._receipts: list[tuple[StoredReceipt, int]] = []
        # Lines of our own exporter, by span, until the span's last line is there.
        self._partial: dict[tuple[Any, ...], list[tuple[Line, Record]]] = {}

    def take_usual(self, lines: Lines) -> Iterator[Record]:
        """Yields the lines that need a closer look, and all until one proves to be an event."""
        if self._reading.format is EVENT_LOG and self._take_whole(lines):
            return
        usual: list[tuple[Line, Record]] = []
        for record in lines.records():
            line = _decode_if_usual(record.data) if self._reading.format is EVENT_LOG else None
            if line is not None and line.stage != "gap" and line.ordinal is UNSET:
                usual.append((line, record))
                continue
            self._add_consecutive(usual)
            usual.clear()
            if line is None or line.stage == "gap":
                yield record
            else:
                self._add_exported(line, record)
        self._add_consecutive(usual)

    def _take_whole(self, lines: Lines) -> bool:
        """Most stretches of a log have only usual lines, and take one call of the parser."""
        try:
            decoded = _decoder.decode_lines(lines.data)
        except REFUSED:
            return False
        ours = [line for line in decoded if line.ordinal is not UNSET or line.stage == "gap"]
        if ours or len(decoded) != lines.last - lines.first + 1:
            return False
        self._add(decoded, lines.data, lines.first)
        return True

    def add_unusual(self, record: Record) -> None:
        line = _decode_leniently(record.data)
        if line.ordinal is UNSET:
            self._add_consecutive([(line, record)])
        else:
            self._add_exported(line, record)

    def add_receipt(self, fields: dict[str, Any], record: Record) -> None:
        if marks.ORDINAL in fields:
            read_exported_span([record.data], self._reading, self._runs)
        else:
            receipt = StoredReceipt(with_whole_counts(fields), line=record.data)
            self._receipts.append((receipt, len(self._events)))

    def finish(self) -> None:
        # What never became a span is audited line by line, which shows what it lacks.
        for lines in self._partial.values():
            for line, record in lines:
                self._add_consecutive([(line, record)])
        if self._names_runs:
            _inherit(self._events, "trace_id")
            _inherit(self._events, "run_id")
        self._runs.add_events(self._reading, self._events, self._receipts, self._names_runs)

    def _add_consecutive(self, lines: list[tuple[Line, Record]]) -> None:
        if lines:
            # A line end within JSON is only ever white space.
            data = b"\n".join([record.data.replace(b"\n", b" ") for _, record in lines])
            self._add([line for line, _ in lines], data, lines[0][1].line)

    def _add(self, lines: list[Line], data: bytes, first: int) -> None:
        self._runs.lines.put(data, len(lines), first)
        # Sharing the texts that recur saves a third of the memory.
        share: Callable[[Any, Any], Any] = {}.setdefault
        known_kind = _kinds.get
        for line in lines:
            line.event = known_kind(line.event) or _kinds[line.event]
            line.span_id = share(line.span_id, line.span_id)
            line.parent_span_id = share(line.parent_span_id, line.parent_span_id)
            if line.trace_id or line.run_id or line.runId:
                self._names_runs = True
                run_id = line.run_id or line.runId
                line.run_id, line.runId = share(run_id, run_id), None
                line.trace_id = share(line.trace_id, line.trace_id)
            if line.tool_call_id:
                line.call_id = line.call_id or line.tool_call_id
        self._events += lines

    def _add_exported(self, line: Line, record: Record) -> None:
        key = (line.trace_id, line.span_id, str(line.ordinal))
        if line.event == "span_start":
            self._partial.pop(key, None)  # a write that was torn, and is now repeated
        lines = self._partial.setdefault(key, [])
        lines.append((line, record))
        if line.event == "span_end":
            kinds = [each.event for each, _ in lines]
            if kinds[0] == "span_start" and kinds.count("tool_call") == kinds.count("tool_result"):
                with suppress(BadInputError):
                    read_exported_span([each.data for _, each in lines], self._reading, self._runs)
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
