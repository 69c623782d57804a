"""What omitted spans held, by the table of conventions: model turns, tokens and call ids."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from gapline.budget.span import Detail, Span
from gapline.conventions.table import ConventionTable
from gapline.otlp.attributes import (
    EventView,
    SpanAttributes,
    attribute_map,
    look_up,
    mentioning,
    mentions,
    scalars,
    text,
)
from gapline.otlp.memo import Memo
from gapline.otlp.schema import define

_VIEWS = define(
    Packed={"spans": (2, "repeated bytes")},
    Rows={"spans": (2, "repeated Row")},
    Row={"attributes": (9, "map")},
    Events={"events": (11, "repeated bytes")},
)


class Scale:
    def __init__(self, conventions: ConventionTable) -> None:
        self._conventions = conventions
        self._keys = sorted(conventions.keys)
        self._marker_names = {name.encode() for name in conventions.marker_names}
        self._event_markers = [key.encode() for key in conventions.event_marker_keys]
        self._telling_names: Memo[bytes, str] = Memo(
            lambda name: conventions.telling_name(text(name)), 1024
        )

    def weigh(self, spans: Sequence[Span]) -> Detail:
        detail = Detail()
        payloads = [span.payload for span in spans]
        keys = self._keys_in(SpanAttributes, payloads)
        markers = [key.encode() for key in keys if key in self._conventions.marker_keys]
        marked = mentioning(payloads, markers)
        if len(marked) < len(spans):
            names = self._marker_names
            marked.update(at for at, span in enumerate(spans) if span.name in names)
        self._weigh_marked([spans[at] for at in sorted(marked)], keys, detail)
        for span in [span for span in spans if span.events]:
            if self.may_name_calls(span):
                events = _VIEWS["Events"].FromString(span.payload).events[:]
                detail.call_ids += self.call_ids(span.event_names, events)
        return detail

    def may_name_calls(self, span: Span) -> bool:
        """Whether the span's events are worth opening."""
        is_named = not self._marker_names.isdisjoint(span.event_names)
        return is_named or mentions(span.payload, self._event_markers)

    def call_ids(self, names: Iterable[bytes], events: list[bytes]) -> list[str]:
        keys = self._keys_in(EventView, events)
        found = (
            self._conventions.call_id(text(name), look_up(attribute_map(EventView, event), keys))
            for name, event in zip(names, events, strict=True)
        )
        return list(filter(None, found)) if keys else []

    def _weigh_marked(self, spans: list[Span], keys: list[str], detail: Detail) -> None:
        """Spans that agree on all that a convention matches are weighed together."""
        maps = _attribute_maps([span.payload for span in spans])
        columns = {key: [m[key] if key in m else b"" for m in maps] for key in keys}  # noqa: SIM401
        shapes = zip(
            [self._telling_names[span.name] for span in spans],
            *(
                column if key in self._conventions.compared_keys else map(bool, column)
                for key, column in columns.items()
            ),
            strict=True,
        )
        alike = defaultdict(list)
        for at, shape in enumerate(shapes):
            alike[shape].append(at)
        for (name, *_), members in alike.items():
            values = {
                key: scalars([column[at] for at in members])
                if key not in self._conventions.compared_keys
                else [*scalars([column[members[0]]])] * len(members)
                for key, column in columns.items()
                if column[members[0]]
            }
            detail.add(self._conventions.weigh(name, values, len(members)))

    def _keys_in(self, view: Any, messages: list[bytes]) -> list[str]:
        # Messages concatenate into one, which has every key that any of them has.
        try:
            present = view.FromString(b"".join(messages)).attributes
        except DecodeError:
            return self._keys
        return [key for key in self._keys if key in present]


def _attribute_maps(payloads: list[bytes]) -> list[Any]:
    try:
        rows = _VIEWS["Rows"].FromString(_VIEWS["Packed"](spans=payloads).SerializeToString())
    except DecodeError:
        return [attribute_map(SpanAttributes, payload) for payload in payloads]
    return [row.attributes for row in rows.spans]
