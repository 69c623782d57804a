"""Reading what the budget needs from a request, while its spans stay wire bytes.

Creating a Python object for a field costs more than parsing it, so fields are read a column at a
time, and the rare ones (events, errors, marker attributes) only in requests that have any.
"""

from functools import cached_property, partial
from itertools import repeat
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError

from gapline import marks
from gapline.budget.classify import Classifier, promote
from gapline.budget.limits import Profiles
from gapline.budget.span import Span
from gapline.errors import BadInputError
from gapline.otlp import origins
from gapline.otlp.attributes import (
    EventView,
    SpanAttributes,
    attribute_map,
    look_up,
    mentions,
    text,
)
from gapline.otlp.schema import define
from gapline.otlp.wire import Memo
from gapline.settings.model import PolicySettings

_STATUS_ERROR = 2
_REMOTE_PARENT = 0x200
_SCALARS = {
    "trace_id": (1, "bytes"),
    "id": (2, "bytes"),
    "name": (5, "bytes"),
    "start": (7, "fixed64"),
    "end": (8, "fixed64"),
    "dropped_events": (12, "uint32"),
    "flags": (16, "fixed32"),
}
_FLATTENED = {"Request": {"resource": (1, "Resource")}, "Resource": {"scope": (2, "Scope")}}
_Rows = define(
    **_FLATTENED,
    Scope={"spans": (2, "repeated Span")},
    Span=_SCALARS
    | {"parent": (4, "bytes"), "events": (11, "repeated bytes"), "status": (15, "Status")},
    Status={"code": (3, "int32")},
)["Request"]
_Columns = define(
    **_FLATTENED,
    Scope={"spans": (2, "Spans")},
    Spans={name: (number, f"repeated {kind}") for name, (number, kind) in _SCALARS.items()}
    | {"events": (11, "Events"), "status": (15, "Statuses")},
    Events={"name": (2, "repeated bytes")},
    Statuses={"code": (3, "repeated int32")},
)["Request"]
_Event = define(Event={"name": (2, "bytes")})["Event"]


class _Source:
    """What all spans of one origin have in common."""

    def __init__(self, classifier: Classifier, profiles: Profiles, origin: bytes) -> None:
        self.origin = origin
        self._classifier = classifier
        resource, self.scope = origins.describe(origin)
        found = look_up(resource, ("service.name", *classifier.run_keys))
        self.profile = profiles.choose(str(found.get("service.name", "")), self.scope)
        self.run_id = classifier.run_id(found)

    @cached_property
    def span_kinds(self) -> Memo[bytes, str]:
        """By name, for spans that have none of the attributes that rules read."""
        return Memo(partial(_kind_by_name, self._classifier.span_kind, self.scope), 128)

    @cached_property
    def event_kinds(self) -> Memo[bytes, str]:
        return Memo(partial(_kind_by_name, self._classifier.event_kind, self.scope), 128)


def _kind_by_name(classify: Any, scope: str, name: bytes) -> str:
    return str(classify(scope, text(name), {}))


class SpanReader:
    def __init__(self, settings: PolicySettings) -> None:
        self._classifier = Classifier(settings.rules, settings.run.attributes)
        self._sources = Memo(partial(_Source, self._classifier, Profiles(settings.budget)), 512)
        self._needles = _needles((*self._classifier.span_keys, *self._classifier.event_keys))

    def read(self, request: bytes) -> list[Span]:
        try:
            return self._read(request)
        except DecodeError as error:
            raise BadInputError(f"not an OTLP traces request in protobuf: {error}") from None

    def _read(self, request: bytes) -> list[Span]:
        rows = _Rows.FromString(request).resource.scope.spans[:]
        columns = _Columns.FromString(request).resource.scope.spans

        def column(name: str) -> list[Any]:
            values: list[Any] = getattr(columns, name)[:]
            # A span that lacks the field shifts the column, and then only the rows will do.
            return values if len(values) == len(rows) else list(map(attrgetter(name), rows))

        facts = (
            iter(column("trace_id")),
            iter(column("id")),
            (row.parent for row in rows),
            iter(names := column("name")),
            iter(column("start")),
            iter(column("end")),
        )
        spans: list[Span] = []
        sources: list[_Source] = []
        for origin, wires in origins.split_request(request):
            source = self._sources[origin]
            own_names = names[len(spans) : len(spans) + len(wires)]
            spans += map(
                Span,
                wires,  # first, so that the shared iterators stop with it
                *facts,
                repeat(source.origin),
                map(len(origin).__add__, map(len, wires)),
                map(source.span_kinds.__getitem__, own_names),
                repeat(source.profile),
                repeat(source.run_id),
            )
            sources += repeat(source, len(wires))

        if any(flags & _REMOTE_PARENT for flags in set(columns.flags[:])):
            for span, flags in zip(spans, column("flags"), strict=True):
                span.remote_parent = bool(flags & _REMOTE_PARENT)
        if any(columns.dropped_events):
            for span, dropped in zip(spans, column("dropped_events"), strict=True):
                span.dropped_events = dropped
        if has_events := columns.HasField("events"):
            _read_events(spans, sources, rows, columns.events.name[:])
        if mentions(request, self._needles):
            for span, source, row in zip(spans, sources, rows, strict=True):
                if mentions(span.payload, self._needles):
                    self._read_attributes(span, source, row)
        if has_events or _STATUS_ERROR in columns.status.code[:]:
            for span, row in zip(spans, rows, strict=True):
                promote(span, failed=row.status.code == _STATUS_ERROR)
        return spans

    def _read_attributes(self, span: Span, source: _Source, row: Any) -> None:
        classifier = self._classifier
        if found := look_up(attribute_map(SpanAttributes, span.payload), classifier.span_keys):
            span.kind = classifier.span_kind(source.scope, text(span.name), found)
            classifier.read_marks(span, found)
        if span.events and mentions(b"".join(events := row.events[:]), self._needles):
            known: dict[tuple[object, ...], str] = {}
            kinds = []
            for name, event in zip(span.event_names, events, strict=True):
                found = look_up(attribute_map(EventView, event), classifier.event_keys)
                if (key := (name, *found.items())) not in known:
                    known[key] = classifier.event_kind(source.scope, text(name), found)
                kinds.append(known[key])
            span.events = "".join(kinds)


def _read_events(
    spans: list[Span], sources: list[_Source], rows: list[Any], names: list[bytes]
) -> None:
    counts = [len(row.events) for row in rows]
    if sum(counts) != len(names):  # an event without a name
        names = [_Event.FromString(event).name for row in rows for event in row.events]
    at = 0
    for span, source, count in zip(spans, sources, counts, strict=True):
        if count:
            span.event_names = own = names[at : at + count]
            span.events = "".join(map(source.event_kinds.__getitem__, own))
            at += count


def _needles(keys: tuple[str, ...]) -> tuple[bytes, ...]:
    """One search finds all of gapline's own keys."""
    return tuple({(marks.PREFIX if k.startswith(marks.PREFIX) else k).encode() for k in keys})
