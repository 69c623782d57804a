"""Deciding a span's or an event's kind, by the user's rules and the table of conventions."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate

from gapline import marks
from gapline.conventions import kind as traits
from gapline.conventions.errors import ERROR_TYPE, EXCEPTION_EVENTS, EXCEPTION_TYPE, is_error
from gapline.conventions.kind import Kind, Lookup
from gapline.conventions.places import Attributes, Place
from gapline.conventions.table import ConventionTable, Row
from gapline.fingerprints import fingerprint_of
from gapline.settings.budget import Rule
from gapline.settings.conventions import TOKEN_FIELDS, as_text
from gapline.settings.model import PolicySettings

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

# Back ends filter by these, so receipts and usage spans repeat them.
CONTEXT_KEYS = (
    *("session.id", "gen_ai.conversation.id", "user.id", "enduser.id"),
    *("deployment.environment", "deployment.environment.name"),
    *("langfuse.session.id", "langfuse.user.id", "langfuse.environment"),
    *("langsmith.metadata.session_id", "langsmith.metadata.user_id"),
    *(f"traceloop.association.properties.{name}_id" for name in ("session", "user")),
    *(f"ai.telemetry.metadata.{name}Id" for name in ("session", "user")),
)

_TRAITS_OF_ROLES = {
    "model": traits.STEP | traits.TURN | traits.BILLED,
    "usage": traits.BILLED,
    "embedding": traits.BILLED,
    "tool": traits.STEP | traits.CALL,
    "proposal": traits.STEP | traits.CALL,
    "validation": traits.STEP | traits.CALL,
    "dispatch": traits.STEP | traits.CALL,
    "result": traits.STEP | traits.CALL | traits.OUTPUT,
}
_CALL_ROLES = ("tool", "fragment", "proposal", "validation", "dispatch", "result")
_OWN_SPANS = {marks.RECEIPT_NAME: marks.RECEIPT_STAGE, marks.USAGE_NAME: marks.USAGE_STAGE}


class Classifier:
    """A kind depends only on the scope, the name if `is_telling`, which of `keys` are present and
    the values of `compared_keys`. So a reader asks once for each combination that it meets."""

    def __init__(self, policy: PolicySettings) -> None:
        rules = policy.rules
        self.table = table = ConventionTable(policy.conventions)
        self._keep = (*(DEFAULT_KEEP if rules.default_keep else ()), *rules.keep)
        self._fragments = (
            *(DEFAULT_FRAGMENTS if rules.default_fragments else ()),
            *rules.fragments,
        )
        every_rule = (*self._keep, *self._fragments)
        names = (*(r.name for r in every_rule if r.name), *EXCEPTION_EVENTS, *_OWN_SPANS)
        self._telling = re.compile("|".join(map(translate, names)))

        # A run that an earlier stage named stays one run.
        self.run_keys = (marks.RUN_ID, *policy.run.attributes)
        self.compared_keys = table.compared_keys.union(
            (rule.attribute for rule in every_rule if rule.attribute and rule.value is not None),
            (ERROR_TYPE, EXCEPTION_TYPE, marks.STAGE, marks.STAND_IN),
        )
        ruled = (rule.attribute for rule in every_rule if rule.attribute)
        own = marks.ORDINAL, marks.FOLDED_EVENTS
        self._number(self.compared_keys.union(table.keys, self.run_keys, ruled, CONTEXT_KEYS, own))

    def is_telling(self, name: str) -> bool:
        return bool(self._telling.match(name) or self.table.telling_name(name))

    def span_kind(self, scope: str, name: str, attributes: Attributes, status: int) -> Kind:
        row = None
        if name in _OWN_SPANS and attributes.get(marks.STAGE) == _OWN_SPANS[name]:
            found = traits.RECEIPT
        elif attributes.get(marks.STAND_IN) is True:
            found = traits.STAND_IN
        else:
            row = self.table.match_span(name, attributes)
            found = self._traits(row, "spans", scope, name, attributes)
            if row and row.role in marks.FACT_KINDS:  # The mark must not hide that it is a step.
                unmarked = {key: attributes[key] for key in attributes.keys() - {marks.KIND}}
                found |= role_traits(self.table.match_span(name, unmarked)) & traits.STEP
            if is_error(status, attributes, ()):
                found = found & ~traits.FRAGMENT | traits.ERROR
        kind = self._whole_kind(found, row, attributes)
        kind.context = self._present(map(Place, CONTEXT_KEYS), attributes)
        kind.context_keys = sum(1 << at for at, key in enumerate(CONTEXT_KEYS) if key in attributes)
        return kind

    def event_kind(self, scope: str, name: str, attributes: Attributes) -> Kind:
        row = self.table.match_event(name, attributes)
        found = self._traits(row, "events", scope, name, attributes) | self._content_traits(row)
        if marks.FOLDED_EVENTS in attributes:
            found |= traits.FOLDED
        if is_error(0, (), [name]):
            found = found & ~traits.FRAGMENT | traits.ERROR
        kind = self._kind(found, row, attributes)
        kind.folded_events = self._present([Place(marks.FOLDED_EVENTS)], attributes)
        return kind

    def _number(self, keys: Iterable[str]) -> None:
        self.keys = sorted(keys)
        self.slots = {key: slot for slot, key in enumerate(self.keys)}

    def _content_traits(self, row: Row | None) -> int:
        if row is None or row.role != "content":
            return 0
        return traits.OUTPUT if row.output else traits.INPUT

    def _traits(
        self, row: Row | None, applies_to: str, scope: str, name: str, attributes: Attributes
    ) -> int:
        def is_named_by(rules: Iterable[Rule]) -> bool:
            return any(
                rule.applies_to in (applies_to, "both") and is_match(rule, scope, name, attributes)
                for rule in rules
            )

        is_kept, is_fragment = is_named_by(self._keep), is_named_by(self._fragments)
        return self._ruled(role_traits(row), attributes, is_kept, is_fragment)

    def _ruled(self, found: int, attributes: Attributes, is_kept: bool, is_fragment: bool) -> int:
        if not self.table.token_keys.isdisjoint(attributes):
            found |= traits.USAGE
        if is_kept:
            return found | traits.KEEP
        if is_fragment and not found & traits.USAGE:
            return found & ~(traits.STEP | traits.CALL | traits.OUTPUT) | traits.FRAGMENT
        return found

    def _whole_kind(self, found: int, row: Row | None, attributes: Attributes) -> Kind:
        """Of a span or a log record, as opposed to an event within a span."""
        if marks.ORDINAL in attributes:
            found |= traits.NUMBERED
        if marks.ORDINAL in attributes or marks.RUN_ID in attributes:
            found |= traits.MARKED

        kind = self._kind(found, row, attributes)
        kind.run_id = self._present(map(Place, self.run_keys), attributes)
        if row and found & traits.BILLED:
            kind.first_call = self._present(row.id, attributes)
            for field in ("model", "provider", "response_id", *TOKEN_FIELDS):
                setattr(kind, field, self._present(getattr(row, field), attributes))
        return kind

    def _kind(self, found: int, row: Row | None, attributes: Attributes) -> Kind:
        error_type = attributes.get(ERROR_TYPE) or attributes.get(EXCEPTION_TYPE)
        text = str(error_type).encode(errors="replace")
        kind = Kind(found, fingerprint_of(text) if error_type else 0)
        if row and row.role in _CALL_ROLES:
            kind.call_id = self._present(row.id, attributes)
        return kind

    def _present(self, places: Iterable[Place], attributes: Attributes) -> list[Lookup]:
        return [Lookup(self.slots[place.key], place) for place in places if place.key in attributes]


def role_traits(row: Row | None) -> int:
    if row is None:
        return traits.UNRECOGNISED
    return _TRAITS_OF_ROLES.get(row.role, 0) | (0 if row.marks_errors else traits.HIDES_ERRORS)


def is_match(rule: Rule, scope: str, name: str, attributes: Attributes) -> bool:
    return (
        (rule.attribute is None or _has_value(attributes, rule.attribute, rule.value))
        and (rule.scope is None or fnmatchcase(scope, rule.scope))
        and (rule.name is None or fnmatchcase(name, rule.name))
    )


def _has_value(attributes: Attributes, key: str, wanted: str | int | None) -> bool:
    if key not in attributes:
        return False
    return wanted is None or fnmatchcase(as_text(attributes[key]), as_text(wanted))
