"""Copies of a finished span. The original is shared with other processors, so it never changes."""

from collections.abc import Sequence
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, Status


class SpanCopy(ReadableSpan):
    """A plain ReadableSpan built from these parts would report every dropped count as zero."""

    def __init__(
        self,
        span: ReadableSpan,
        attributes: Any,
        *,
        events: Sequence[Event] | None = None,
        links: Sequence[Link] | None = None,
        status: Status | None = None,
        scope: InstrumentationScope | None = None,
    ) -> None:
        original_events = span.events
        events = original_events if events is None else events
        super().__init__(
            name=span.name,
            context=span.context,
            parent=span.parent,
            resource=span.resource,
            attributes=attributes,
            events=events,
            links=span.links if links is None else links,
            kind=span.kind,
            # Its property is deprecated and warns, but some exporters still read it.
            instrumentation_info=getattr(span, "_instrumentation_info", None),
            status=status or span.status,
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=scope or span.instrumentation_scope,
        )
        self._type_value = getattr(span, "_type_value", None)  # experimental, in newer releases
        self._lost_attributes = span.dropped_attributes
        self._lost_events = span.dropped_events + len(original_events) - len(events)
        self._lost_links = span.dropped_links

    @property
    def dropped_attributes(self) -> int:
        return self._lost_attributes

    @property
    def dropped_events(self) -> int:
        return self._lost_events

    @property
    def dropped_links(self) -> int:
        return self._lost_links
