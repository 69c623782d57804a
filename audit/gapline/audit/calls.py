"""Pairing an event log's tool calls with their results."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from gapline.audit.model import Event

_Key = Callable[[Event], Hashable]


@dataclass(frozen=True, slots=True)
class Calls:
    """Each call and result is given by its arrival."""

    result_of: dict[int, int]
    unanswered: list[int]
    results_without_calls: list[int]

    @property
    def answered_early(self) -> list[int]:
        return sorted(call for call, result in self.result_of.items() if result < call)


def _same_span_and_id(event: Event) -> Hashable:
    return event.trace_id, event.span_id, event.call_id


def _same_id(event: Event) -> Hashable:
    return (event.trace_id, event.call_id) if event.call_id else None


def _same_span(event: Event) -> Hashable:
    return event.trace_id, event.span_id


def _same_span_without_id(event: Event) -> Hashable:
    return None if event.call_id else _same_span(event)


# The keys of a call and of its result, surest first. Two different call ids never match.
_JOINS: tuple[tuple[_Key, _Key], ...] = (
    (_same_span_and_id, _same_span_and_id),
    (_same_id, _same_id),
    (_same_span, _same_span_without_id),
    (_same_span_without_id, _same_span),
)


def match_calls(events: Sequence[Event]) -> Calls:
    """Among equally good candidates, the first result answers the first call."""
    calls = [arrival for arrival, event in enumerate(events) if event.event == "tool_call"]
    results = [arrival for arrival, event in enumerate(events) if event.event == "tool_result"]
    result_of: dict[int, int] = {}
    for call_key, result_key in _JOINS:
        # Most keys have one call, and a queue for each would cost more than the rest of the audit.
        first: dict[Hashable, int] = {}
        queued: dict[Hashable, deque[int]] = defaultdict(deque)
        for call in calls:
            key = call_key(events[call])
            if key is not None and first.setdefault(key, call) != call:
                queued[key].append(call)
        unmatched = []
        for result in results:
            key = result_key(events[result])
            if key in first:
                result_of[first.pop(key)] = result
            elif queued.get(key):
                result_of[queued[key].popleft()] = result
            else:
                unmatched.append(result)
        calls, results = [call for call in calls if call not in result_of], unmatched
    return Calls(result_of, calls, results)
