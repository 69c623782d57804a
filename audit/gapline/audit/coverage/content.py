"""What became of one side of a model turn: its input, or its output."""

import re
from collections.abc import Iterable
from enum import StrEnum

from gapline.audit.coverage.messages import Payload, has_content
from gapline.marks import CUT_NOTE
from gapline.otlp.formats.traits import TEMPO_VALUE_BYTES, Lack
from gapline.otlp.json.syntax import is_cut_short
from gapline.otlp.values import wire_text

_TAIL = 96
_CUT_BY_GAPLINE = re.compile(r"\d+".join(map(re.escape, CUT_NOTE.split("{}"))))
_NOTE_START = CUT_NOTE.partition("{}")[0]  # Far quicker to rule out than the pattern.
_NOTE_ENDS = ("]", ")", ">")
# Such as `[…12 more items]`, `... (truncated)` and `[TRUNCATED: original length 52000]`.
_SHORTENED = re.compile(r"(\[…\d+ more \w+\]|[\[(<][.… ]*truncated\b[^\])>]*[\])>])\Z", re.I)
_OPENS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


class Content(StrEnum):
    """From the best news to the worst. Of two sources for the same side, the better one counts."""

    RETAINED = "retained"
    CUT_BY_BYTE_LIMIT = "cut_by_byte_limit"
    SHORTENED = "shortened_at_source"
    CUT_BY_ATTRIBUTE_LIMIT = "cut_by_attribute_limit"
    CUT_BY_EVENT_LIMIT = "cut_by_event_limit"
    OMITTED = "omitted_by_budget"
    NOT_KEPT = "not_kept_by_back_end"
    SOURCE_MISSING = "earlier_span_missing"
    NEVER_ARRIVED = "never_arrived"
    NEVER_RECORDED = "never_recorded"


CONTENT_WORDS = {
    Content.RETAINED: "retained",
    Content.CUT_BY_BYTE_LIMIT: "cut by the byte budget",
    Content.SHORTENED: "shortened by the instrumentation",
    Content.CUT_BY_ATTRIBUTE_LIMIT: "cut by the SDK's attribute limit",
    Content.CUT_BY_EVENT_LIMIT: "cut by the SDK's event limit",
    Content.OMITTED: "omitted by the budget",
    Content.NOT_KEPT: "cut or left out by the back end",
    Content.SOURCE_MISSING: "partly on an earlier span that is missing or cut",
    Content.NEVER_ARRIVED: "on a span that never arrived",
    Content.NEVER_RECORDED: "never recorded",
}
_RANK = {state: rank for rank, state in enumerate(Content)}


def best(states: Iterable[Content]) -> Content:
    return min(states, key=_RANK.__getitem__, default=Content.NEVER_RECORDED)


def state_of(found: list[Payload], attributes_dropped: bool, lacks: frozenset[Lack]) -> Content:
    """The state of the content that was looked for in one set of attributes."""
    states = [
        Content.CUT_BY_ATTRIBUTE_LIMIT
        if payload.flattened and attributes_dropped
        else wholeness(payload.value, Lack.LONG_VALUES in lacks)
        for payload in found
        if has_content(payload.value)
    ]
    if attributes_dropped:
        states.append(Content.CUT_BY_ATTRIBUTE_LIMIT)
    if Lack.CONTENT in lacks:
        states.append(Content.NOT_KEPT)
    # The places may be parts of one side (text here, calls there), so a cut in any is a cut.
    return Content.CUT_BY_BYTE_LIMIT if Content.CUT_BY_BYTE_LIMIT in states else best(states)


def wholeness(value: object, may_be_cut_unmarked: bool) -> Content:
    state = Content.SHORTENED if isinstance(value, str) and _is_open(value) else Content.RETAINED
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            # In JSON that is in a string, the note is not at the end.
            if _NOTE_START in node and _CUT_BY_GAPLINE.search(node):
                return Content.CUT_BY_BYTE_LIMIT
            if node.endswith(_NOTE_ENDS) and _SHORTENED.search(node[-_TAIL:]):
                state = Content.SHORTENED
            # A character that was cut in two has become U+FFFD, which is up to two bytes longer.
            if may_be_cut_unmarked and 0 <= len(wire_text(node)) - TEMPO_VALUE_BYTES <= 2:
                return Content.NOT_KEPT
        elif isinstance(node, dict):
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
    return state


def _is_open(text: str) -> bool:
    """An SDK that limits the length of values leaves no mark, but it does leave JSON unclosed."""
    if not _OPENS_AS_JSON.match(text):
        return False
    return not text[-_TAIL:].rstrip().endswith(("}", "]")) or is_cut_short(wire_text(text))
