"""What a run has lost for one reason since its last receipt."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import msgspec

from gapline.budget.span import (
    ERROR,
    FRAGMENT,
    TRIMMED_FRAGMENT,
    TRIMMED_OTHER,
    Detail,
    Span,
    going,
)

NAMES_COUNTED = 256
NAMES_LISTED = 16
LONGEST_LISTED = 120
# Tempo cuts attribute values at 2,048 bytes, and a cut list would no longer be JSON.
LIST_BYTES = 2000
_LARGEST_INT = 2**63 - 1


class Tally(msgspec.Struct, gc=False, omit_defaults=True):
    origin: Any
    after_ordinal: int
    has_lost_a_span: bool = False  # one that is not a fragment
    start: int = 0
    end: int = 0
    fragments: int = 0
    others: int = 0
    errors: int = 0
    names: dict[bytes, int] = {}
    call_ids: list[str] = []
    more_call_ids: int = 0
    model_turns: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cut_values: int = 0
    cut_bytes: int = 0
    ancestors: int = 0
    renewals: int = 0

    def add_spans(self, spans: Sequence[Span], detail: Detail) -> None:
        """Count whole spans, each with all its events."""
        kinds = "".join([span.kind for span in spans])
        self.errors += kinds.count(ERROR)
        self._add_kinds(kinds)
        self._add_names([span.name for span in spans])
        for span in [span for span in spans if span.events]:
            self._add_kinds(span.events.lower())
            self._add_names(span.event_names)
        self.model_turns += detail.model_turns
        self.input_tokens = _add_known(self.input_tokens, detail.input_tokens)
        self.output_tokens = _add_known(self.output_tokens, detail.output_tokens)
        self._add_call_ids(detail.call_ids)

    def add_trimmed_events(self, span: Span, detail: Detail) -> None:
        # An event's own time may be unset or far off; a receipt must not widen the trace.
        self.cover([min(max(time, span.start), span.end) for time in detail.times])
        self.fragments += span.events.count(TRIMMED_FRAGMENT)
        self.others += span.events.count(TRIMMED_OTHER)
        self._add_names(list(compress(span.event_names, going(span))))
        self._add_call_ids(detail.call_ids)

    def cover(self, times: Iterable[int]) -> None:
        """Widen the receipt's time range. Zero means that a time was never set."""
        known = [*filter(None, (*times, self.start, self.end))]
        if known:
            self.start, self.end = min(known), max(known)

    def listed_names(self) -> dict[str, int]:
        listed: Counter[str] = Counter()
        for name, count in Counter(self.names).most_common(NAMES_LISTED):
            listed[name.decode(errors="replace")[:LONGEST_LISTED]] += count
        while len(msgspec.json.encode(listed)) > LIST_BYTES:
            listed.popitem()
        return dict(listed)

    def _add_kinds(self, kinds: str) -> None:
        fragments = kinds.count(FRAGMENT) + kinds.count(TRIMMED_FRAGMENT)
        self.fragments += fragments
        self.others += len(kinds) - fragments

    def _add_names(self, names: Sequence[bytes]) -> None:
        is_stream = names and names[0] == names[-1] and names.count(names[0]) == len(names)
        for name, count in ({names[0]: len(names)} if is_stream else Counter(names)).items():
            start = name[: LONGEST_LISTED * 4]  # in bytes
            self.names[start] = self.names.get(start, 0) + count
        if len(self.names) > NAMES_COUNTED:
            self.names = dict(Counter(self.names).most_common(NAMES_COUNTED // 2))

    def _add_call_ids(self, call_ids: list[str]) -> None:
        if not call_ids:
            return
        listed = set(self.call_ids)
        new = [call_id for call_id in dict.fromkeys(call_ids) if call_id not in listed]
        room = LIST_BYTES - len(msgspec.json.encode(self.call_ids))
        self.more_call_ids += len(new)
        for call_id in new:
            room -= len(msgspec.json.encode(call_id)) + 1
            if room < 0:
                break
            self.call_ids.append(call_id)
            self.more_call_ids -= 1


def _add_known(total: int | None, values: list[int]) -> int | None:
    return max(0, min((total or 0) + sum(values), _LARGEST_INT)) if values else total
