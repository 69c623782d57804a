"""Turning the SDK's spans into the budget's items.

They are typed as Any: the SDK lets wrong types through, which compiled code would refuse.
"""

import logging
from collections.abc import Mapping
from typing import Any, Final, final

from mypy_extensions import i64

from gapline.budget.item import Item, Name, Origin
from gapline.budget.reading import Attributes, Describer, signed
from gapline.conventions.classify import Classifier
from gapline.fingerprints import fingerprint_of
from gapline.sdk import sizes
from gapline.sdk.copies import HashedResource, SpanCopy
from gapline.sdk.open_spans import skipped_chunks
from gapline.settings.model import PolicySettings

logger: Final = logging.getLogger(__name__)

_MOST_CACHED: Final = 512
_KEY_BITS: Final = 2**62 - 1
NO_ORIGIN: Final = Origin(None, None, 0, 0)


@final
class _SdkAttributes(Attributes):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self._slots: Final[dict[str, int]] = classifier.slots
        self._is_compared: Final = [key in classifier.compared_keys for key in classifier.keys]
        self._keys: Final = [
            fingerprint_of(key.encode(errors="replace")) for key in classifier.keys
        ]
        self._values: Final[dict[int, object]] = {}

    def read(self, attributes: Mapping[str, object] | None) -> "_SdkAttributes":
        self.signature = 0
        self._values.clear()
        for key in attributes or ():
            slot = self._slots.get(key)
            if slot is not None and attributes is not None:
                value = self._values[slot] = scalar(attributes[key])
                value_key = hash((type(value), value)) & _KEY_BITS if self._is_compared[slot] else 0
                self.signature = signed(self.signature, self._keys[slot], value_key)
        return self

    def present(self) -> list[int]:
        return list(self._values)

    def value(self, slot: i64) -> object:
        return self._values[slot]


class Reader:
    """What spans and log records have in common. For one thread at a time."""

    def __init__(self, describer: Describer) -> None:
        self._describer: Final = describer
        self._found: Final = _SdkAttributes(describer.classifier)
        # Each entry holds its resource, so that the id in its key stays that resource's own.
        self._origins: Final[dict[tuple[int, object], tuple[Origin, object]]] = {}
        self._names: Final[dict[object, Name]] = {}
        self._trace = (0, bytes(16))
        self._has_complained = False

    def _complain(self, noun: str) -> None:
        if not self._has_complained:
            self._has_complained = True
            logger.exception("Cannot read a %s. Such %ss are exported without a budget", noun, noun)

    def _trace_id(self, number: Any) -> bytes:
        if self._trace[0] != number:
            self._trace = (number, number.to_bytes(16))
        return self._trace[1]

    def _name(self, text: object) -> Name:
        name = self._names.get(text)
        if name is None:
            if len(self._names) == _MOST_CACHED:
                self._names.clear()
            encoded = str(text).encode(errors="replace")
            name = self._names[text] = self._describer.name(encoded, 0, len(encoded))
        return name

    def _origin(self, resource: Any, scope: Any) -> Origin:
        known = self._origins.get((id(resource), scope))
        if known is not None:
            return known[0]
        if len(self._origins) == _MOST_CACHED:
            self._origins.clear()
        own = HashedResource(resource)
        origin = Origin(own, scope, hash((own, scope)) & _KEY_BITS, sizes.origin_size(own, scope))
        self._describer.describe_origin(origin, scope.name if scope else "", resource.attributes)
        self._origins[id(resource), scope] = origin, resource
        return origin


@final
class SpanReader(Reader):
    def __init__(self, policy: PolicySettings) -> None:
        super().__init__(Describer(policy))
        self._limits_bytes = self._describer.profiles.any_limits_bytes
        self._measures = self._limits_bytes or self._describer.profiles.any_limits_values

    def read(self, finished: Any) -> Item:
        """What cannot be read belongs to no run, and so passes as it is."""
        try:
            return self._read(finished)
        except Exception:
            self._complain("span")
            return Item(finished, NO_ORIGIN)

    def _read(self, original: Any) -> Item:
        origin = self._origin(original.resource, original.instrumentation_scope)
        span: Any = SpanCopy(original, origin.resource)
        context = original.context
        parent, attributes = original.parent, span.plain_attributes
        item = Item(span, origin)
        item.trace_id, item.id = self._trace_id(context.trace_id), _signed_id(context.span_id)
        if parent is not None:
            item.parent, item.has_remote_parent = _signed_id(parent.span_id), bool(parent.is_remote)
        item.name = self._name(span.name)
        item.start, item.end = as_time(span.start_time), as_time(span.end_time)
        item.dropped_events = span.dropped_events

        events = span.events
        for event in events:
            self._add_event(item, event, sizes.event_size(event) if self._limits_bytes else 0)
        # They follow all the chunks that could leave, so the budget is sure to omit them.
        for chunk, count in skipped_chunks(original):
            self._add_event(item, chunk, 0)
            item.events[-1].stop += count - 1
            item.event_count += count - 1
            item.dropped_events -= count

        content = (item.name.key, item.parent, item.start, item.end, item.event_count, origin.key)
        item.digest = hash((content, *[scalar(v) for v in attributes.values()])) & _KEY_BITS | 1
        item.size = sizes.encoded_size(span) if self._measures else 0
        item.weight = max(sizes.memory_size(span, item.events), item.size)
        self._describer.describe(item, self._found.read(attributes), span.status.status_code.value)
        return item

    def _add_event(self, item: Item, event: Any, size: int) -> None:
        found = self._found.read(event.attributes)
        self._describer.add_event(
            item, self._name(event.name), found, as_time(event.timestamp), size
        )


def scalar(value: object) -> object:
    """None for any other value, as on the wire."""
    return value if isinstance(value, (str, int, float)) else None


def _signed_id(span_id: int) -> i64:
    return span_id - 2**64 if span_id >= 2**63 else span_id


def as_time(nanoseconds: Any) -> i64:
    """The SDK takes any number, but a receipt or a stand-in must be fit to encode."""
    return (
        int(nanoseconds) if isinstance(nanoseconds, (int, float)) and 0 < nanoseconds < 2**63 else 0
    )
