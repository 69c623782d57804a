"""Runs and lineages as plain values that msgpack can carry, and back.

The lists of fields are the stored format: add at the end, and never reorder. The queue's lines are
left out, since they can be worked out again. So are payloads: the spool keeps each once.
"""

from operator import attrgetter
from typing import Any, Final, final

from gapline.budget.item import Events, Item, Name, Origin
from gapline.budget.limits import Profiles
from gapline.budget.lineage import Labels, Lineage
from gapline.budget.outlet import Outlet
from gapline.budget.receipt import Reason
from gapline.budget.repeating import Repeater
from gapline.budget.run import Phase, Run
from gapline.budget.shortening import Shortener
from gapline.budget.tally import Tally
from gapline.budget.usage import COUNTS, UsageByModel, UsageLedger
from gapline.budget.window import Window
from gapline.conventions.turns import ModelSpan
from gapline.history.memory import History

Values = Any


@final
class Fields:
    def __init__(self, names: str) -> None:
        self.names = names.split()
        self.of = attrgetter(*self.names)

    def fill(self, target: object, values: Values) -> None:
        for name, value in zip(self.names, values, strict=False):
            setattr(target, name, value)


_UNIT: Final = "traits error_type call_id start end size saving rank"

RUN: Final = Fields(
    "group last_use seen_at report_at interims traces has_top was_settled_by_top "
    "was_settled_by_root service started_at"
)
WINDOW: Final = Fields(
    "slots_spent fragments_spent opening_spent bytes_spent slots_passed fragments_passed "
    "renewals_spent stand_ins_owed usage_slots usage_slots_spent has_steps is_outgrown"
)
ACCOUNTS: Final = Fields(
    "arrived ordinal sequence upstream_dropped unresolved has_turns anchor_trace anchor "
    "anchor_is_top has_losses context events_arrived events_left errors"
)
TALLY: Final = Fields(
    "after_ordinal gap_position has_unknown_usage start end fragments others steps errors "
    "cut_values cut_bytes ancestors renewals call_ids call_id_bytes more_call_ids knows_steps "
    "may_hide_errors unnamed_calls"
)
ITEM: Final = Fields(
    f"{_UNIT} trace_id id parent has_remote_parent run_id weight event_count slots longest_value "
    "position cut_values cut_bytes arrived_at stored_in stored_at folded"
)
EVENTS: Final = Fields(f"{_UNIT} first stop folded")
MODEL_SPAN: Final = Fields(
    "id parent scope is_turn response first_call model provider input_tokens output_tokens "
    "cache_read_tokens cache_write_tokens reasoning_tokens"
)
USAGE: Final = Fields(" ".join(["model provider", *COUNTS]))
ORIGIN: Final = Fields("key resource scope size route service scope_name is_of_records")
LINEAGE: Final = Fields("group last_use run is_finished omitted owed awaited unseen")


@final
class Packer:
    """For the records of one page, which share a list of their origins."""

    def __init__(self) -> None:
        self.origins: list[Values] = []
        self._numbers: dict[int, int] = {}

    def run(self, run: Run) -> Values:
        window, accounts, repeating = run.window, run.window.accounts, run.window.ranker.repeating
        return (
            run.profile,
            run.phase.value,
            RUN.of(run),
            WINDOW.of(window),
            ACCOUNTS.of(accounts),
            window.ranker.names.to_bytes(),
            [self._tally(tally) for tally in accounts.tallies],
            _pack_ledger(accounts.usage),
            _pack_ledger(accounts.failed_usage),
            [self._item(item) for item in window.held()],
            _pack_histories(window.shortener),
            None if repeating is None else (repeating.key, repeating.text, window.ranker.lead),
        )

    def lineage(self, lineage: Lineage) -> Values:
        labels = lineage.labels
        pairs = zip(labels.names, labels.origins, strict=True) if labels is not None else ()
        packed = [(name.key, name.text, self._origin(origin)) for name, origin in pairs]
        return LINEAGE.of(lineage), lineage.rows.to_bytes(), packed

    def _tally(self, tally: Tally) -> Values:
        names = [(n.key, n.text, tally.name_counts.get(at, 1)) for at, n in enumerate(tally.names)]
        origin = self._origin(tally.origin)
        return tally.reason.value, origin, TALLY.of(tally), names, tally.calls.to_bytes()

    def _item(self, item: Item) -> Values:
        return (
            self._origin(item.origin),
            item.name.key,
            item.name.text,
            ITEM.of(item),
            item.seats,
            [(events.name.key, events.name.text, EVENTS.of(events)) for events in item.events],
            MODEL_SPAN.of(item.usage) if item.usage is not None else None,
        )

    def _origin(self, origin: Origin) -> int:
        number = self._numbers.get(origin.key)
        if number is None:
            number = self._numbers[origin.key] = len(self.origins)
            self.origins.append(ORIGIN.of(origin))
        return number


@final
class Unpacker:
    """A run's lineages must be in the outlet's registry first, since held spans belong to them."""

    def __init__(self, profiles: Profiles, outlet: Outlet) -> None:
        self._profiles, self._outlet = profiles, outlet
        self._origins: dict[int, Origin] = {}
        self._names: dict[int, Name] = {}

    def lineage(self, key: bytes, values: Values, origins: list[Values]) -> Lineage:
        lineage = unlabelled_lineage(key, values)
        for name_key, text, origin in values[2]:
            lineage.labels = lineage.labels or Labels()
            lineage.labels.number(self._name(name_key, text), self._origin(origins[origin]))
        return lineage

    def run(self, key: bytes, values: Values, origins: list[Values]) -> Run:
        profile, phase, fields, counters, totals, names, tallies = values[:7]
        usage, failed_usage, held, histories = values[7:11]
        run = Run(key, profile, Window(self._profiles.limits(profile), self._outlet))
        window, accounts = run.window, run.window.accounts
        run.phase = Phase(phase)
        RUN.fill(run, fields)
        WINDOW.fill(window, counters)
        window.set_limits(window.limits)
        window.ranker.names.load(names)
        for name_key, text, lead in filter(None, values[11:]):
            window.ranker.repeating, window.ranker.lead = self._name(name_key, text), lead
        ACCOUNTS.fill(accounts, totals)
        accounts.tallies = [self._tally(tally, origins) for tally in tallies]
        accounts.usage, accounts.failed_usage = _unpack_ledger(usage), _unpack_ledger(failed_usage)
        if histories is not None:  # also when the settings no longer ask for one
            shortener = window.shortener = Shortener(self._outlet)
            _unpack_histories(shortener, histories, self._outlet)
        for packed in held:
            item, seats = self._item(packed, origins)
            window.hold(item).ending.restore(item, seats)
        return run

    def _tally(self, values: Values, origins: list[Values]) -> Tally:
        reason, origin, fields, names, calls = values
        tally = Tally(Reason(reason), self._origin(origins[origin]), 0)
        TALLY.fill(tally, fields)
        for key, text, count in names:
            tally.count_name(self._name(key, text), count)
        tally.calls.load(calls)
        return tally

    def _item(self, values: Values, origins: list[Values]) -> tuple[Item, int]:
        origin, name_key, text, fields, seats, events, usage = values
        item = Item(None, self._origin(origins[origin]))
        item.name = self._name(name_key, text)
        ITEM.fill(item, fields)
        item.events = [self._events(each) for each in events]
        item.usage = _unpack_model_span(usage) if usage is not None else None
        lineages = self._outlet.lineages
        lineage = lineages.registry.get(item.trace_id)
        if item.origin.is_of_records:
            lineage = lineages.of_records
        if lineage is None:  # Damage has cost it.
            lineage = Lineage(item.trace_id)
            lineage.group = 0
            lineages.restore(lineage)
        item.lineage = lineage
        lineage.held += 1
        return item, seats

    def _events(self, values: Values) -> Events:
        events = Events(self._name(values[0], values[1]), 0)
        EVENTS.fill(events, values[2])
        return events

    def _name(self, key: int, text: bytes) -> Name:
        if key not in self._names:
            self._names[key] = Name(text)
            self._names[key].key = key  # that of the whole name, which may have been longer
        return self._names[key]

    def _origin(self, values: Values) -> Origin:
        key = values[0]
        if key not in self._origins:
            self._origins[key] = Origin(None, None, key, 0)
            ORIGIN.fill(self._origins[key], values)
        return self._origins[key]


def unlabelled_lineage(key: bytes, values: Values) -> Lineage:
    lineage = Lineage(key)
    LINEAGE.fill(lineage, values[0])
    lineage.rows.load(values[1])
    lineage.counted_memory = lineage.memory()
    return lineage


def _pack_histories(shortener: Shortener | None) -> Values:
    if shortener is None:
        return None
    repeater = shortener.repeater
    sent = repeater.sent.digests.to_bytes() if repeater is not None else None
    return [*(each and each.pack() for each in (shortener.forwarded, shortener.arrived)), sent]


def _unpack_histories(shortener: Shortener, values: Values, outlet: Outlet) -> None:
    forwarded, arrived, sent = values
    shortener.forwarded, shortener.arrived = _unpack_history(forwarded), _unpack_history(arrived)
    if sent is not None:
        shortener.repeater = Repeater(outlet)
        shortener.repeater.sent.digests.load(sent)


def _unpack_history(values: Values) -> History | None:
    if values is None:
        return None
    history = History()
    history.unpack(values)
    return history


def _pack_ledger(ledger: UsageLedger | None) -> Values:
    if ledger is None:
        return None
    spans = [MODEL_SPAN.of(span) for span in ledger.spans]
    return spans, ledger.reasons, _pack_sums(ledger.forgotten), _pack_sums(ledger.reported)


def _pack_sums(sums: dict[int, UsageByModel]) -> Values:
    return {
        number: [[_storable(value) for value in USAGE.of(usage)] for usage in total.models.values()]
        for number, total in sums.items()
    }


def _storable(value: Any) -> Any:
    """Absurd token counts can add up to more than msgpack's integers hold."""
    return max(-(2**63), min(value, 2**63)) if isinstance(value, int) else value


def _unpack_ledger(values: Values) -> UsageLedger | None:
    if values is None:
        return None
    spans, reasons, forgotten, reported = values
    ledger = UsageLedger()
    ledger.forgotten, ledger.reported = _unpack_sums(forgotten), _unpack_sums(reported)
    for span, reason in zip(spans, reasons, strict=True):
        ledger.add(_unpack_model_span(span), reason)
    return ledger


def _unpack_sums(values: Values) -> dict[int, UsageByModel]:
    sums = {number: UsageByModel() for number in values}
    for number, models in values.items():
        for fields in models:
            USAGE.fill(sums[number].of(fields[0], fields[1]), fields)
    return sums


def _unpack_model_span(values: Values) -> ModelSpan:
    span = ModelSpan(0, 0, 0, False)
    MODEL_SPAN.fill(span, values)
    return span
