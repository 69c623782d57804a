"""Turning a request into the spans that the budget decides on."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import compress, count, pairwise
from operator import ne, not_
from typing import Any

from google.protobuf.message import DecodeError

from gapline import marks
from gapline.budget.classify import Attributes, Classifier, promote
from gapline.budget.limits import Profiles
from gapline.budget.span import BUNDLE, OTHER, Bundle, Span
from gapline.errors import BadInputError
from gapline.otlp import origins
from gapline.otlp.attributes import (
    EventView,
    SpanAttributes,
    attribute_map,
    look_up,
    mentioning,
    mentions,
    text,
)
from gapline.otlp.columns import Columns
from gapline.otlp.memo import Memo
from gapline.settings.model import PolicySettings

SMALLEST_BUNDLE = 3
# With fewer, the run is likely to be over its budget, and its bundles would only be unpacked.
_ORDINARY_FOR_EACH_UNUSUAL = 12


class _Source:
    """What all spans of one origin have in common."""

    def __init__(self, classifier: Classifier, profiles: Profiles, origin: bytes) -> None:
        self.origin = origin
        self._classifier = classifier
        resource, self.scope = origins.describe(origin)
        found = look_up(resource, ("service.name", *classifier.run_keys))
        self.profile = profiles.choose(str(found.get("service.name", "")), self.scope)
        self.run_id = classifier.run_id(found)
        self.names_matter = classifier.picks_spans_by_name(self.scope)

    @cached_property
    def span_kinds(self) -> Memo[bytes, str]:
        """By name, for spans that have none of the attributes that rules read."""
        return Memo(partial(_kind_by_name, self._classifier.span_kind, self.scope), 256)

    @cached_property
    def event_kinds(self) -> Memo[bytes, str]:
        return Memo(partial(_kind_by_name, self._classifier.event_kind, self.scope), 256)


def _kind_by_name(classify: Callable[[str, str, Attributes], str], scope: str, name: bytes) -> str:
    return classify(scope, text(name), {})


class SpanReader:
    def __init__(self, settings: PolicySettings) -> None:
        self.classifier = classifier = Classifier(settings.rules, settings.run.attributes)
        self.sources = Memo(partial(_Source, classifier, Profiles(settings.budget)), 512)
        # One search finds all of gapline's own keys.
        keys = (*classifier.span_keys, *classifier.event_keys)
        self.needles = {(marks.PREFIX if k.startswith(marks.PREFIX) else k).encode() for k in keys}

    def read(self, request: bytes, *, bundled: bool = False) -> list[Span]:
        """With `bundled`, a stretch of ordinary spans comes as one Bundle."""
        try:
            reading = _Reading(self, Columns(request))
            return reading.bundled() if bundled else reading.one_by_one()
        except DecodeError as error:
            raise BadInputError(f"not an OTLP traces request in protobuf: {error}") from None


class _Reading:
    """One request. What is rare is found by position, at no cost to ordinary spans."""

    def __init__(self, reader: SpanReader, columns: Columns) -> None:
        self._reader, self._columns = reader, columns
        self._sources: list[_Source] = []
        self._group_ends = []
        self._kinds: dict[int, str] = {}
        for origin, wires in columns.groups:
            source, first = reader.sources[origin], len(self._sources)
            self._sources += [source] * len(wires)
            self._group_ends.append(len(self._sources))
            if source.names_matter:
                names = columns["name"][first : first + len(wires)]
                kinds = enumerate(map(source.span_kinds.__getitem__, names), first)
                self._kinds |= {at: kind for at, kind in kinds if kind != OTHER}
        self._remote = set(columns.with_remote_parent())
        self._dropped = columns.dropped_events()
        self._event_names = columns.event_names()
        is_marked = mentions(columns.request, reader.needles)
        self._marked = mentioning(columns.wires, reader.needles) if is_marked else set()
        self._unusual = self._remote.union(
            self._kinds, self._dropped, self._event_names, self._marked
        )

    @cached_property
    def _detailed(self) -> set[int]:
        return self._unusual | self._columns.failed

    def one_by_one(self) -> list[Span]:
        return self._spans(range(len(self._sources)))

    def bundled(self) -> list[Span]:
        total = len(self._sources)
        if total < max(SMALLEST_BUNDLE, _ORDINARY_FOR_EACH_UNUSUAL * len(self._unusual)):
            return self.one_by_one()
        traces = self._columns["trace_id"]
        edges = {0, *self._group_ends, *self._unusual, *(at + 1 for at in self._unusual)}
        edges.update(compress(count(1), map(ne, traces, traces[1:])))
        edges.update(compress(count(1), map(not_, self._columns.parents)))  # after each root
        if total < SMALLEST_BUNDLE * (len(edges) - 1):
            return self.one_by_one()

        stretches = [range(*ends) for ends in pairwise(sorted(edges))]
        loose = [at for stretch in stretches if len(stretch) < SMALLEST_BUNDLE for at in stretch]
        singles = iter(self._spans(loose) if loose else ())
        spans: list[Span] = []
        for stretch in stretches:
            if len(stretch) < SMALLEST_BUNDLE:
                spans += [next(singles) for _ in stretch]
            else:
                spans.append(self._bundle(stretch))
        return spans

    def _bundle(self, stretch: range) -> Bundle:
        columns, source = self._columns, self._sources[stretch[0]]
        part = slice(stretch.start, stretch.stop)
        wires, ids, parents = columns.wires[part], columns["id"][part], columns.parents[part]
        return Bundle(
            payload=wires,
            trace_id=columns["trace_id"][stretch[0]],
            id=ids[-1],
            parent=parents[-1],
            name=b"",
            start=0,
            end=0,
            origin=source.origin,
            size=sum(map(len, wires)) + len(source.origin) * len(wires),
            kind=BUNDLE,
            profile=source.profile,
            run_id=source.run_id,
            slots=len(wires),
            ids=ids,
            parents=dict.fromkeys(parents),
            unpack=partial(self._spans, stretch),
        )

    def _spans(self, positions: Sequence[int]) -> list[Span]:
        """Never raises: the request has been parsed to this depth, and may be in the journal."""
        columns = self._columns
        facts = (columns["trace_id"], columns["id"], columns.parents, columns["name"])
        picked = [
            _pick(column, positions)
            for column in (self._sources, columns.wires, *facts, columns["start"], columns["end"])
        ]
        rows = zip(*picked, strict=True)
        spans = [
            Span(
                wire, trace_id, span_id, parent, name, start, end, source.origin,
                len(wire) + len(source.origin), OTHER, source.profile, source.run_id,
            )
            for source, wire, trace_id, span_id, parent, name, start, end in rows
        ]  # fmt: skip
        if detailed := self._detailed:
            for at, span in compress(
                zip(positions, spans, strict=True), map(detailed.__contains__, positions)
            ):
                self._add_details(at, span)
        return spans

    def _add_details(self, at: int, span: Span) -> None:
        span.kind = self._kinds.get(at, OTHER)
        span.remote_parent = at in self._remote
        span.dropped_events = self._dropped.get(at, 0)
        if names := self._event_names.get(at):
            kinds = self._sources[at].event_kinds
            span.event_names = names
            if names.count(names[0]) == len(names):
                span.events = kinds[names[0]] * len(names)
            else:
                span.events = "".join(map(kinds.__getitem__, names))
        if at in self._marked:
            self._read_attributes(at, span)
        promote(span, failed=at in self._columns.failed)

    def _read_attributes(self, at: int, span: Span) -> None:
        classifier, scope = self._reader.classifier, self._sources[at].scope
        if found := look_up(attribute_map(SpanAttributes, span.payload), classifier.span_keys):
            span.kind = classifier.span_kind(scope, text(span.name), found)
            classifier.read_marks(span, found)
        events = self._columns.events(at) if span.events else []
        if events and mentions(b"".join(events), self._reader.needles):
            known: dict[tuple[object, ...], str] = {}
            kinds = []
            for name, event in zip(span.event_names, events, strict=True):
                found = look_up(attribute_map(EventView, event), classifier.event_keys)
                if (key := (name, *found.items())) not in known:
                    known[key] = classifier.event_kind(scope, text(name), found)
                kinds.append(known[key])
            span.events = "".join(kinds)


def _pick(column: list[Any], positions: Sequence[int]) -> list[Any]:
    if isinstance(positions, range):
        return column[positions.start : positions.stop]
    return [column[at] for at in positions]
