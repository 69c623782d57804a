"""Turning the SDK's spans into the budget's."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from operator import attrgetter

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import StatusCode

from gapline.budget.classify import Classifier, promote
from gapline.budget.limits import Profiles
from gapline.budget.span import Span
from gapline.conventions.table import ConventionTable
from gapline.otlp.memo import Memo
from gapline.sdk.copies import HashedResource, SpanCopy
from gapline.sdk.sizes import Attributes, encoded_size, memory_size, origin_size
from gapline.settings.model import PolicySettings

logger = logging.getLogger(__name__)

_NAME, _ATTRIBUTES = attrgetter("name"), attrgetter("attributes")
_MOST_SOURCES = 512
_MOST_NAMES = 128
_LATEST_TIME = 2**64 - 1


class Origin:
    """A resource and a scope."""

    __slots__ = ("resource", "scope", "size")

    def __init__(self, resource: Resource, scope: InstrumentationScope | None) -> None:
        self.resource, self.scope = resource, scope
        self.size = origin_size(resource, scope)


class PlainNames(list[bytes]):
    """The names of events that have no attribute that a convention looks for."""


class _Source:
    """What all spans of one origin have in common."""

    def __init__(
        self,
        classifier: Classifier,
        profiles: Profiles,
        resource: Resource,
        scope: InstrumentationScope | None,
    ) -> None:
        self.resource = resource
        self.origin = Origin(HashedResource(resource), scope)
        self.scope = scope.name if scope else ""
        found = look_up(resource.attributes, ("service.name", *classifier.run_keys))
        self.profile = profiles.choose(str(found.get("service.name", "")), self.scope)
        self.is_exempt = profiles.limits(self.profile).exempt
        self.run_id = classifier.run_id(found)
        # By name, for what has none of the attributes that rules read.
        self.span_kinds = self._by_name(classifier.span_kind)
        self.event_kinds = self._by_name(classifier.event_kind)

    def _by_name(self, classify: Callable[[str, str, Attributes], str]) -> Memo[bytes, str]:
        scope = self.scope
        return Memo(lambda name: classify(scope, name.decode(), {}), _MOST_NAMES)


class SpanReader:
    def __init__(self, settings: PolicySettings, conventions: ConventionTable) -> None:
        self._classifier = classifier = Classifier(settings.rules, settings.run.attributes)
        self._new_source = partial(_Source, classifier, Profiles(settings.budget))
        self._sources: dict[tuple[int, InstrumentationScope | None], _Source] = {}
        self._span_keys = frozenset(classifier.span_keys)
        self._event_keys = frozenset(classifier.event_keys)
        self._marker_keys = conventions.event_marker_keys
        self._names = Memo(_encode_name, _MOST_NAMES)
        layers = (settings.budget, *settings.budget.overrides)
        self._limits_bytes = any(layer.bytes for layer in layers)
        self._has_complained = False

    def read(self, span: ReadableSpan) -> Span:
        """What cannot be read belongs to no run, and so passes as it is."""
        try:
            return self._read(span)
        except Exception:
            if not self._has_complained:
                self._has_complained = True
                logger.exception("Cannot read a span. Such spans are exported without a budget")
            return Span(span, b"", b"", b"", b"", 0, 0, None)

    def is_exempt(self, span: ReadableSpan) -> bool:
        return self._source(span).is_exempt

    def measure(self, span: Span, kinds: str) -> int:
        """`kinds` are those of the events in its payload."""
        origin: Origin = span.origin
        if self._limits_bytes:
            return origin.size + encoded_size(span.payload)
        return memory_size(span.payload, kinds)

    def _source(self, span: ReadableSpan) -> _Source:
        resource, scope = span.resource, span.instrumentation_scope
        key = (id(resource), scope)  # The source holds the resource, so the id stays its own.
        source = self._sources.get(key)
        if source is None:
            if len(self._sources) >= _MOST_SOURCES:
                self._sources.clear()
            source = self._sources[key] = self._new_source(resource, scope)
        return source

    def _read(self, original: ReadableSpan) -> Span:
        source = self._source(original)
        readable = SpanCopy(original, source.origin.resource)
        context, parent = original.context, original.parent
        attributes, name = readable.plain_attributes, _encode_name(readable.name)
        span = Span(
            readable,
            context.trace_id.to_bytes(16),
            context.span_id.to_bytes(8),
            b"" if parent is None else parent.span_id.to_bytes(8),
            name,
            _time(readable.start_time),
            _time(readable.end_time),
            source.origin,
            profile=source.profile,
            run_id=source.run_id,
            remote_parent=parent is not None and parent.is_remote,
            dropped_events=readable.dropped_events,
        )
        if self._span_keys.isdisjoint(attributes):
            span.kind = source.span_kinds[name]
        else:
            found = look_up(attributes, self._span_keys)
            span.kind = self._classifier.span_kind(source.scope, name.decode(), found)
            self._classifier.read_marks(span, found)

        if events := readable.events:
            self._read_events(span, source, events)
        span.size = self.measure(span, span.events)
        promote(span, failed=readable.status.status_code is StatusCode.ERROR)
        return span

    def _read_events(self, span: Span, source: _Source, events: Sequence[Event]) -> None:
        keys = {*keys_of(events)}
        container = PlainNames if self._marker_keys.isdisjoint(keys) else list
        span.event_names = names = container(map(self._names.__getitem__, map(_NAME, events)))
        if self._event_keys.isdisjoint(keys):
            span.events = "".join(map(source.event_kinds.__getitem__, names))
            return
        known: dict[tuple[bytes, str], str] = {}
        kinds = []
        for name, event in zip(names, events, strict=True):
            found = look_up(event.attributes, self._event_keys)
            if (key := (name, repr(found))) not in known:
                known[key] = self._classifier.event_kind(source.scope, name.decode(), found)
            kinds.append(known[key])
        span.events = "".join(kinds)


def keys_of(events: Iterable[Event]) -> Iterable[str]:
    return chain.from_iterable([each for each in map(_ATTRIBUTES, events) if each is not None])


def look_up(attributes: Attributes | None, keys: Iterable[str]) -> dict[str, object]:
    """Those of `keys` that are set. A value that is no scalar is None, as it is on the wire."""
    if attributes is None:
        return {}
    return {
        key: value if isinstance(value := attributes[key], str | int | float) else None
        for key in frozenset(keys).intersection(attributes)
    }


def _encode_name(name: object) -> bytes:
    return str(name).encode(errors="replace")


def _time(nanoseconds: float | None) -> int:
    """The SDK takes any number, but a receipt or a stand-in must be fit to encode."""
    return int(nanoseconds) if nanoseconds and 0 < nanoseconds <= _LATEST_TIME else 0
