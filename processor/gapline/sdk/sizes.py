"""An upper bound on a span's size in OTLP, at a thirtieth of the cost of encoding it."""

from collections.abc import Iterable, Mapping, Sequence

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext

Attributes = Mapping[str, object]

# Tags, lengths and the fields of fixed size.
_SPAN = 120
_EVENT = 24
_LINK = 48
_ORIGIN = 40
_PAIR = 6
_NUMBER = 11
_LONGEST_SHORT = 100  # beyond it, each of the lengths around a value takes more than a byte
_LONG = 12


def span_size(span: ReadableSpan, attributes: Attributes, events: Iterable[Event]) -> int:
    size = _SPAN + _value_size(span.name) + _attributes_size(attributes) + events_size(events)
    size += _state_size(span.context)
    if description := span.status.description:
        size += _value_size(description)
    for link in span.links:
        size += _LINK + _state_size(link.context) + _attributes_size(link.attributes)
    return size


def events_size(events: Iterable[Event]) -> int:
    return sum([_EVENT + _value_size(e.name) + _attributes_size(e.attributes) for e in events])


def origin_size(resource: Resource, scope: InstrumentationScope | None) -> int:
    size = _ORIGIN + _attributes_size(resource.attributes) + _value_size(resource.schema_url)
    if scope is not None:
        size += _value_size((scope.name, scope.version, scope.schema_url))
        size += _attributes_size(scope.attributes)
    return size


def _state_size(context: SpanContext | None) -> int:
    return _attributes_size(context.trace_state) if context is not None else 0


def _attributes_size(attributes: Attributes | None) -> int:
    if not attributes:
        return 0
    keys = "".join(attributes)
    return _text_size(keys) + _PAIR * len(attributes) + sum(map(_value_size, attributes.values()))


def _value_size(value: object) -> int:
    if isinstance(value, str):
        size = len(value) if value.isascii() else _text_size(value)
    elif value is None or isinstance(value, int | float):
        return _NUMBER
    elif isinstance(value, bytes):
        size = len(value)
    elif isinstance(value, Mapping):
        size = _attributes_size(value)
    elif isinstance(value, Sequence):
        size = 2 * len(value) + sum(map(_value_size, value))
    else:
        return 0
    return size + (2 if size <= _LONGEST_SHORT else _LONG)


def _text_size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
