"""Opening and altering the few spans that lose something."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, repeat
from typing import Any

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.trace import Event
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, Status

from gapline import marks
from gapline.budget.cutting import cut_value
from gapline.budget.span import Detail, Span, going, staying
from gapline.conventions.table import ConventionTable
from gapline.sdk.copies import SpanCopy
from gapline.sdk.reading import Origin, PlainNames, SpanReader, keys_of, look_up

_OWN_SCOPE = InstrumentationScope(marks.SCOPE)


class SdkMedium:
    """The budget's `Medium` for spans whose payload is a SpanCopy."""

    def __init__(self, reader: SpanReader, conventions: ConventionTable) -> None:
        self._reader = reader
        self._conventions = conventions
        self._marker_names = {name.encode() for name in conventions.marker_names}

    def describe(self, spans: Sequence[Span]) -> Detail:
        conventions, detail = self._conventions, Detail()
        for span in spans:
            attributes = span.payload.plain_attributes
            if self._may_matter([span.name], attributes):
                found = look_up(attributes, conventions.keys)
                columns = {key: [value] for key, value in found.items()}
                detail.add(conventions.weigh(span.name.decode(), columns))
            if span.events:
                detail.call_ids += self._call_ids(span.event_names, span.payload.events, repeat(1))
        detail.call_ids = _encodable(detail.call_ids)
        return detail

    def trim(self, span: Span) -> Detail:
        events, goes, stays = span.payload.events, going(span), staying(span)
        gone, kept = [*compress(events, goes)], [*compress(events, stays)]
        span.payload = SpanCopy(span.payload, span.origin.resource, events=kept)
        span.size = self._reader.measure(span, "".join(compress(span.events, stays)).lower())
        return Detail(
            call_ids=_encodable(self._call_ids(span.event_names, events, goes)),
            times=[e.timestamp for e in (gone[0], gone[-1]) if isinstance(e.timestamp, int)],
        )

    def cut(self, span: Span, longest: int) -> None:
        readable, cutter = span.payload, _Cutter(span, longest)
        status = readable.status
        if status.description:
            status = Status(status.status_code, cutter.value(status.description))
        events = [Event(e.name, cutter.attributes(e), e.timestamp) for e in readable.events]
        links = [Link(link.context, cutter.attributes(link)) for link in readable.links]
        span.payload = SpanCopy(
            readable,
            span.origin.resource,
            attributes=cutter.value(readable.plain_attributes),
            events=events,
            links=links,
            status=status,
        )
        span.size = self._reader.measure(span, span.events.lower())

    def origin_size(self, origin: Origin) -> int:
        return origin.size

    def own_origin(self, origin: Origin) -> Origin:
        return Origin(origin.resource, _OWN_SCOPE)

    def _may_matter(self, names: Iterable[bytes], keys: Iterable[str]) -> bool:
        markers = self._conventions.marker_keys
        return not (self._marker_names.isdisjoint(names) and markers.isdisjoint(keys))

    def _call_ids(
        self, names: Sequence[bytes], events: Sequence[Event], chosen: Iterable[int]
    ) -> list[str]:
        conventions = self._conventions
        if not self._may_matter(names, () if type(names) is PlainNames else keys_of(events)):
            return []
        found = (
            conventions.call_id(name.decode(), look_up(event.attributes, conventions.keys))
            for name, event in compress(zip(names, events, strict=True), chosen)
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


def _encodable(texts: list[str]) -> list[str]:
    """A lone surrogate in one call id must not cost the receipt."""
    return [text.encode(errors="replace").decode() for text in dict.fromkeys(texts)]
