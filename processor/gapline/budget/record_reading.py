"""From a log record's name and attributes to what the budget needs of it, for every adapter."""

from collections.abc import Mapping
from typing import Final, final

from mypy_extensions import i64

from gapline.budget.item import Item, Name, Origin
from gapline.budget.reading import (
    LONGEST_RUN_ID,
    LONGEST_TEXT,
    MOST_FOLDED,
    Attributes,
    Describer,
    as_run_id,
)
from gapline.conventions import kind
from gapline.conventions.kind import Kind, Lookup
from gapline.conventions.records import RecordClassifier
from gapline.conventions.table import EVENT_NAME
from gapline.settings.model import PolicySettings

_SEVERITY_ERROR: Final = 17
# A record's variety.
_NAMED: Final = 1
_SEVERE: Final = 2


@final
class RecordDescriber(Describer):
    def __init__(self, policy: PolicySettings) -> None:
        self._records: Final = RecordClassifier(policy)
        super().__init__(policy, self._records)
        self.name_slot: i64 = self._records.slots[EVENT_NAME]
        self._last_text = b""
        self._last_run_id: str | None = None

    def describe_origin(self, origin: Origin, scope: str, resource: Mapping[str, object]) -> None:
        super().describe_origin(origin, scope, resource)
        origin.is_of_records = True
        origin.profile = self.profiles.for_records(origin.profile)
        origin.is_exempt = self.profiles.limits(origin.profile).is_exempt

    def describe_record(self, item: Item, found: Attributes, severity: i64) -> None:
        """Call it last, when the item has its name and, if it has a valid one, its trace id."""
        variety: i64 = _SEVERE if severity >= _SEVERITY_ERROR else 0
        variety |= _NAMED if item.name.is_of_an_event else 0
        its = self._kind(item.origin, item.name, found, variety)
        item.traits, item.error_type = its.traits, its.error_type
        if its.run_id:
            item.run_id = self._run_id(its.run_id, found) or item.run_id
            # A receipt always names its run, also one that is simply its trace.
            if item.has(kind.RECEIPT) and item.run_id == item.trace_id.hex():
                item.run_id = None
        if item.run_id is None and its.conventional_run_id:  # The user's word beats a convention.
            item.run_id = self._run_id(its.conventional_run_id, found)
        if item.origin.is_exempt or (item.run_id is None and not item.trace_id):
            item.traits = kind.PASSES
        if not item.has(kind.PASSES):
            self._read_facts(item, its, found)

    def _read_facts(self, item: Item, its: Kind, found: Attributes) -> None:
        if its.says_failed is not None and its.says_failed(self._values(found)):
            item.traits = item.traits & ~kind.FRAGMENT | kind.ERROR
        if its.call_id:
            item.call_id = self._text(its.call_id, found)
        if its.traits & kind.BILLED:
            item.usage = self._usage(item, its, found, 0, 0)
        if its.folded_events:
            item.folded = max(0, min(self._count(its.folded_events, found), MOST_FOLDED) - 1)
        if its.context and self._brings_context(item, its):
            values = [(lookup.place.key, found.value(lookup.slot)) for lookup in its.context]
            item.context = {
                key: value if isinstance(value, int) else value[:LONGEST_TEXT]
                for key, value in values
                if isinstance(value, (str, int)) and value != ""
            }

    def _run_id(self, lookups: list[Lookup], found: Attributes) -> str | None:
        """Consecutive records of a run share one object, which spares the budget routing each."""
        for lookup in lookups:
            text = found.text(lookup.slot) if lookup.is_plain else b""
            if text and text == self._last_text:
                return self._last_run_id
            run_id = as_run_id(self._read(lookup, found))
            if run_id is not None:
                self._last_text = text if len(text) <= LONGEST_RUN_ID else b""
                self._last_run_id = run_id
                return run_id
        return None

    def end_request(self) -> None:
        super().end_request()
        self._last_text = b""

    def _values(self, found: Attributes) -> dict[str, object]:
        return {self._keys[slot]: found.value(slot) for slot in found.present()}

    def _note_name(self, name: Name) -> None:
        super()._note_name(name)
        name.is_of_an_event = _is_event_name(name.text)

    def _classify(self, scope: str, name: str, shown: dict[str, object], variety: i64) -> Kind:
        is_named, is_severe = variety & _NAMED != 0, variety & _SEVERE != 0
        return self._records.record_kind(scope, name, shown, is_named, is_severe)


def _is_event_name(name: bytes) -> bool:
    """As OpenTelemetry spells them. Logging libraries put a source line or a class name there."""
    return name != b"" and not name.strip(b"abcdefghijklmnopqrstuvwxyz0123456789._-")
