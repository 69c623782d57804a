"""Which spans and span events are fragments, errors or to be kept."""

import hashlib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from gapline import marks
from gapline.budget.span import ERROR, FRAGMENT, KEEP, MESSAGE, OTHER, RECEIPT, STAND_IN, Span
from gapline.settings.budget import Rule, Rules
from gapline.settings.conventions import as_text

Attributes = Mapping[str, object]

DEFAULT_FRAGMENTS = (
    Rule(applies_to="events", name="gen_ai.content.completion.chunk"),
    Rule(applies_to="events", name="llm.content.completion.chunk"),
    Rule(applies_to="events", name="new_token"),
    Rule(applies_to="events", name="LLMChatInProgressEvent"),
    Rule(applies_to="spans", name="handle_responses", scope="codex*"),
    Rule(applies_to="spans", name="receiving", scope="codex*"),
    Rule(attribute=marks.KIND, value="fragment"),
)
DEFAULT_KEEP = tuple(Rule(attribute=marks.KIND, value=kind) for kind in marks.FACT_KINDS)

# The only span events that some back ends show, so the last of the ordinary ones to be trimmed.
MESSAGE_EVENTS = frozenset(
    {
        "gen_ai.choice",
        "gen_ai.client.inference.operation.details",
        "gen_ai.content.completion",
        "gen_ai.content.prompt",
        *(f"gen_ai.{role}.message" for role in ("system", "user", "assistant", "tool")),
    }
)

ERROR_TYPE = "error.type"
LONGEST_RUN_ID = 256


class Classifier:
    """`span_keys` and `event_keys` are the only attributes that its answers depend on."""

    def __init__(self, rules: Rules, run_attributes: Iterable[str] = ()) -> None:
        keep = (*(DEFAULT_KEEP if rules.default_keep else ()), *rules.keep)
        fragments = (*(DEFAULT_FRAGMENTS if rules.default_fragments else ()), *rules.fragments)
        ranked = [(rule, KEEP) for rule in keep] + [(rule, FRAGMENT) for rule in fragments]
        self._span_rules = [(rule, kind) for rule, kind in ranked if rule.applies_to != "events"]
        self._event_rules = [(rule, kind) for rule, kind in ranked if rule.applies_to != "spans"]
        # A run that an earlier stage named stays one run.
        self.run_keys = (marks.RUN_ID, *run_attributes)
        self.event_keys = _keys(self._event_rules)
        own_keys = (ERROR_TYPE, marks.STAGE, marks.STAND_IN, marks.ORDINAL)
        self.span_keys = tuple({*_keys(self._span_rules), *self.run_keys, *own_keys})

    def picks_spans_by_name(self, scope: str) -> bool:
        """Whether a span of this scope can be anything but OTHER without any of `span_keys`."""
        rules = (rule for rule, _ in self._span_rules if rule.attribute is None)
        return any(fnmatchcase(scope, rule.scope or "*") for rule in rules)

    def span_kind(self, scope: str, name: str, attributes: Attributes) -> str:
        if name == marks.RECEIPT_NAME and attributes.get(marks.STAGE) == "gap":
            return RECEIPT
        if attributes.get(marks.STAND_IN) is True:
            return STAND_IN
        if ERROR_TYPE in attributes:
            return ERROR
        return _first_match(self._span_rules, scope, name, attributes)

    def event_kind(self, scope: str, name: str, attributes: Attributes) -> str:
        if name == "exception":
            return ERROR
        kind = _first_match(self._event_rules, scope, name, attributes)
        return MESSAGE if kind == OTHER and name in MESSAGE_EVENTS else kind

    def run_id(self, attributes: Attributes) -> str | None:
        for key in self.run_keys:
            value = attributes.get(key)
            if isinstance(value, str | int) and value != "":
                return _bounded(str(value))
        return None

    def read_marks(self, span: Span, attributes: Attributes) -> None:
        """Note the run that the span's own attributes name, and what an earlier stage did."""
        # A receipt always names its run, also one that is simply its trace.
        if (run_id := self.run_id(attributes)) and run_id != span.trace_id.hex():
            span.run_id = run_id
        if marks.ORDINAL in attributes or marks.RUN_ID in attributes:
            span.marked_upstream = True
        if marks.ORDINAL in attributes:
            span.dropped_events = 0


def promote(span: Span, *, failed: bool = False) -> None:
    """Raise a span's kind for its status and its events: these never go the way of a fragment."""
    if span.kind in (RECEIPT, STAND_IN, ERROR):
        return
    if failed or ERROR in span.events:
        span.kind = ERROR
    elif KEEP in span.events:
        span.kind = KEEP


def _bounded(run_id: str) -> str:
    """Every span of the run repeats its id, so a very long one gives way to a digest."""
    if len(run_id) <= LONGEST_RUN_ID:
        return run_id
    digest = hashlib.sha256(run_id.encode(errors="replace")).hexdigest()
    return run_id[: LONGEST_RUN_ID - len(digest)] + digest


def _keys(rules: list[tuple[Rule, str]]) -> tuple[str, ...]:
    return tuple({rule.attribute for rule, _ in rules if rule.attribute is not None})


def _first_match(rules: list[tuple[Rule, str]], scope: str, name: str, found: Attributes) -> str:
    for rule, kind in rules:
        if (
            (rule.attribute is None or _has_value(found, rule.attribute, rule.value))
            and (rule.scope is None or fnmatchcase(scope, rule.scope))
            and (rule.name is None or fnmatchcase(name, rule.name))
        ):
            return kind
    return OTHER


def _has_value(attributes: Attributes, key: str, wanted: str | int | None) -> bool:
    if key not in attributes:
        return False
    value = attributes[key]
    return wanted is None or fnmatchcase(as_text(value), as_text(wanted))
