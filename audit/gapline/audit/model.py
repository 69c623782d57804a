"""What the readers produce: sources, and the runs found in them.

Only what order and structure need is held in memory. Attributes, span events and whole lines stay
in a `Store` and are decoded again on each call of `detail()` or `fields()`, so a folder of large
traces costs memory by the span and not by the byte.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

import msgspec

from gapline import marks
from gapline.audit.store import Store
from gapline.otlp.json import parse_json

# Plain values: str, bool, int, float, bytes, None, and lists and dicts of them.
Attributes = Mapping[str, Any]


class Format(StrEnum):
    EVENT_LOG = "event_log"
    OTLP = "otlp"
    JAEGER = "jaeger"
    CONSOLE = "console"


class Shortfall(StrEnum):
    """Why a source was not read to its end."""

    TORN_LINE = "torn_last_line"
    TRUNCATED = "truncated"
    UNREAD_PAGE = "unread_page"
    RESULT_LIMIT = "result_limit"


@dataclass(slots=True, eq=False)
class Source:
    """A file, standard input or a query."""

    name: str
    named: bool = True  # by the user, as opposed to found in a folder
    format: Format | None = None  # None while nothing usable has been read
    shortfall: Shortfall | None = None
    shortfall_detail: str | None = None
    # Each has `line`, and `error` or `missing`.
    bad_lines: list[dict[str, Any]] = field(default_factory=list)

    @property
    def read_to_end(self) -> bool:
        return self.shortfall is None

    def fall_short(self, shortfall: Shortfall, detail: str) -> None:
        self.shortfall, self.shortfall_detail = shortfall, detail


class SpanEvent(msgspec.Struct, gc=False):
    name: str
    time: int | None
    attributes: Attributes
    dropped_attributes: int = 0


class SpanDetail(msgspec.Struct, gc=False):
    attributes: Attributes
    events: list[SpanEvent]
    status_message: str = ""


class SpanContent(Protocol):
    """The bulk of a span, in the form in which it was read."""

    def detail(self) -> SpanDetail: ...

    def json_lines(self) -> list[bytes]:
        """The span with every field that it came with."""


class Span(msgspec.Struct, gc=False, kw_only=True, eq=False):
    """Ids are lower-case hex. Times are Unix nanoseconds, or None when not recorded."""

    trace_id: str
    span_id: str
    parent_id: str | None
    parent_is_remote: bool
    name: str
    start: int | None
    end: int | None
    status: int  # as in OTLP: 0 unset, 1 ok, 2 error
    scope: str
    resource: Attributes  # shared between spans
    event_count: int
    # None where the format has no place for them. Dropped events include gapline's own trims.
    dropped_events: int | None
    dropped_attributes: int | None
    ordinal: int | None
    stand_in: bool
    receipt: dict[str, Any] | None  # the JSON fields, if this span is a receipt
    content: SpanContent

    def detail(self) -> SpanDetail:
        return self.content.detail()


class Event(msgspec.Struct, gc=False):
    """One line of an event log. `Run.fields` has the rest of the line."""

    event: str
    span_id: str
    parent_span_id: str | None = None
    ts: Any = None  # as written, with a decimal kept as text so that nothing is rounded
    trace_id: str | None = None
    run_id: str | None = None
    call_id: str | None = None
    tool: Any = None
    ok: Any = None
    mark: Any = msgspec.field(default=None, name=marks.KIND)
    host: str | None = None
    parent_is_remote: bool | None = None
    # Where the line is in the store.
    offset: int = msgspec.field(default=0, name="gap.offset")
    size: int = msgspec.field(default=0, name="gap.size")


class LogDetail(msgspec.Struct, gc=False):
    body: Any
    attributes: Attributes


class LogRecord(msgspec.Struct, gc=False, kw_only=True):
    trace_id: str | None
    span_id: str | None
    event_name: str  # the field of that name, else the `event.name` attribute, else empty
    time: int | None
    scope: str
    resource: Attributes
    detail: Callable[[], LogDetail]


@dataclass(slots=True, eq=False)
class Run:
    """One trace, one `gap.run_id`, or one event log that names neither.

    Everything is in arrival order, and what was sent twice is here once. A log that gapline's own
    exporter wrote is read back as `spans`; any other gives `events`.
    """

    id: str
    store: Store
    anonymous: bool = False  # the input gave no id, so `id` is the source's name
    sources: list[Source] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)  # receipts and stand-ins among them
    events: list[Event] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)
    # JSON fields, from spans and lines alike. A count that is absent or None is unknown.
    receipts: list[dict[str, Any]] = field(default_factory=list)
    # For a receipt that was a line among `events`: its index in `receipts` -> the events before it.
    receipt_arrivals: dict[int, int] = field(default_factory=dict)
    receipt_lines: list[bytes] = field(default_factory=list)  # those receipts, as written
    resent: list[int | None] = field(default_factory=list)  # the ordinal of each repeated span

    def fields(self, event: Event) -> dict[str, Any]:
        """Every field of an event's line."""
        fields: dict[str, Any] = parse_json(self.store.get(event.offset, event.size))
        return fields


@dataclass(slots=True)
class Evidence:
    sources: list[Source]
    runs: list[Run]
    # Log records with no trace id, or of a trace that no source holds.
    loose_logs: list[LogRecord]
