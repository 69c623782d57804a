"""Opening and altering the few spans that lose something."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, Status

from gapline import marks
from gapline.budget.cutting import cut_value
from gapline.budget.span import Detail, Span, going, staying
from gapline.conventions.table import ConventionTable
from gapline.sdk.copies import SpanCopy
from gapline.sdk.reading import Origin, attributes_of, keys_of, look_up
from gapline.sdk.sizes import span_size

_OWN_SCOPE = InstrumentationScope(marks.SCOPE)


class SdkMedium:
    """The budget's `Medium` for spans whose payload is a ReadableSpan."""

    def __init__(self, conventions: ConventionTable) -> None:
        self._conventions = conventions
        self._marker_names = {name.encode() for name in conventions.marker_names}

    def describe(self, spans: Sequence[Span]) -> Detail:
        conventions, detail = self._conventions, Detail()
        for span in spans:
            attributes = attributes_of(span.payload)
            if self._may_matter([span.name], attributes):
                found = look_up(attributes, conventions.keys)
                if weight := conventions.weigh(span.name.decode(), found):
                    detail.add(weight)
            if span.events:
                detail.call_ids += self._call_ids(span.event_names, span.payload.events)
        detail.call_ids = _encodable(detail.call_ids)
        return detail

    def trim(self, span: Span) -> Detail:
        events, goes = span.payload.events, going(span)
        gone = [*compress(events, goes)]
        kept = [*compress(events, staying(span))]
        _replace(span, SpanCopy(span.payload, attributes_of(span.payload), events=kept))
        return Detail(
            call_ids=_encodable(self._call_ids([*compress(span.event_names, goes)], gone)),
            times=[e.timestamp for e in (gone[0], gone[-1]) if isinstance(e.timestamp, int)],
        )

    def cut(self, span: Span, longest: int) -> None:
        readable, cutter = span.payload, _Cutter(span, longest)
        status = readable.status
        if status.description:
            status = Status(status.status_code, cutter.value(status.description))
        events = [Event(e.name, cutter.attributes(e), e.timestamp) for e in readable.events]
        links = [Link(link.context, cutter.attributes(link)) for link in readable.links]
        attributes = cutter.value(attributes_of(readable))
        _replace(span, SpanCopy(readable, attributes, events=events, links=links, status=status))

    def own_origin(self, origin: Origin) -> Origin:
        return Origin(origin.resource, _OWN_SCOPE)

    def _may_matter(self, names: Iterable[bytes], keys: Iterable[str]) -> bool:
        markers = self._conventions.marker_keys
        return not (self._marker_names.isdisjoint(names) and markers.isdisjoint(keys))

    def _call_ids(self, names: Sequence[bytes], events: Sequence[Event]) -> list[str]:
        conventions = self._conventions
        if not self._may_matter(names, keys_of(events)):
            return []
        found = (
            conventions.call_id(name.decode(), look_up(event.attributes, conventions.keys))
            for name, event in zip(names, events, strict=True)
        )
        return [*filter(None, found)]


class _Cutter:
    def __init__(self, span: Span, longest: int) -> None:
        self._span, self._longest = span, longest

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            whole = value.encode(errors="surrogatepass")
            short = cut_value(self._span, whole, self._longest)
            return value if short is whole else short.decode(errors="surrogatepass")
        if isinstance(value, Mapping):
            return {key: self.value(inner) for key, inner in value.items()}
        if isinstance(value, tuple | list):
            return tuple(map(self.value, value))
        return value

    def attributes(self, owner: Event | Link) -> BoundedAttributes:
        """Events and links read their dropped count from this container."""
        attributes = BoundedAttributes(attributes=self.value(owner.attributes))
        attributes.dropped = owner.dropped_attributes
        return attributes


def _replace(span: Span, readable: ReadableSpan) -> None:
    span.payload = readable
    span.size = span.origin.size + span_size(readable, attributes_of(readable), readable.events)


def _encodable(texts: list[str]) -> list[str]:
    """A lone surrogate in one call id must not cost the receipt."""
    return [text.encode(errors="replace").decode() for text in dict.fromkeys(texts)]
