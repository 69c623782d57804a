"""What became of one side of a model turn: its input, or its output."""

import json
import re
from collections.abc import Iterable
from enum import StrEnum

from gapline.audit.coverage.messages import Payload, has_content
from gapline.marks import CUT_NOTE

EXCERPT_CHARACTERS = 1200
_TAIL = 64
_CUT_BY_GAPLINE = re.compile(r"\d+".join(map(re.escape, CUT_NOTE.split("{}"))) + r"\Z")
_SHORTENED = re.compile(r"(\[…\d+ more \w+\]|\[truncated\])\Z")


class Content(StrEnum):
    """From the best news to the worst. Of two sources for the same side, the better one counts."""

    RETAINED = "retained"
    CUT_BY_BYTE_LIMIT = "cut_by_byte_limit"
    SHORTENED = "shortened_at_source"
    CUT_BY_ATTRIBUTE_LIMIT = "cut_by_attribute_limit"
    CUT_BY_EVENT_LIMIT = "cut_by_event_limit"
    OMITTED = "omitted_by_budget"
    NEVER_ARRIVED = "never_arrived"
    NEVER_RECORDED = "never_recorded"


CONTENT_WORDS = {
    Content.RETAINED: "retained",
    Content.CUT_BY_BYTE_LIMIT: "cut by the byte budget",
    Content.SHORTENED: "shortened by the instrumentation",
    Content.CUT_BY_ATTRIBUTE_LIMIT: "cut by the SDK's attribute limit",
    Content.CUT_BY_EVENT_LIMIT: "cut by the SDK's event limit",
    Content.OMITTED: "omitted by the budget",
    Content.NEVER_ARRIVED: "on a span that never arrived",
    Content.NEVER_RECORDED: "never recorded",
}
_RANK = {state: rank for rank, state in enumerate(Content)}


def best(states: Iterable[Content]) -> Content:
    return min(states, key=_RANK.__getitem__, default=Content.NEVER_RECORDED)


def state_of(found: list[Payload], attributes_dropped: bool) -> Content:
    """The state of the content that was looked for in one set of attributes."""
    states = [
        Content.CUT_BY_ATTRIBUTE_LIMIT
        if payload.flattened and attributes_dropped
        else _wholeness(payload.value)
        for payload in found
        if has_content(payload.value)
    ]
    if attributes_dropped:
        states.append(Content.CUT_BY_ATTRIBUTE_LIMIT)
    # The places may be parts of one side (text here, calls there), so a cut in any is a cut.
    return Content.CUT_BY_BYTE_LIMIT if Content.CUT_BY_BYTE_LIMIT in states else best(states)


def _wholeness(value: object) -> Content:
    # An SDK that limits the length of values leaves no mark, but it does leave JSON unclosed.
    unclosed = (
        isinstance(value, str)
        and value.startswith(('[{"', '{"'))
        and not value[-_TAIL:].rstrip().endswith(("}", "]"))
    )
    state = Content.SHORTENED if unclosed else Content.RETAINED
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            if node.endswith("]"):
                if _CUT_BY_GAPLINE.search(node[-_TAIL:]):
                    return Content.CUT_BY_BYTE_LIMIT
                if _SHORTENED.search(node[-_TAIL:]):
                    state = Content.SHORTENED
        elif isinstance(node, dict):
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
    return state


def excerpt(found: list[Payload]) -> str | None:
    """The end of the content: a prompt repeats its history, and what is new comes last."""
    for value, _ in found:
        if has_content(value):
            try:
                text = value if isinstance(value, str) else _as_json(value)
            except RecursionError:
                continue
            return text if len(text) <= EXCERPT_CHARACTERS else "…" + text[-EXCERPT_CHARACTERS:]
    return None


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=repr)
