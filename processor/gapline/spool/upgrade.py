"""Reading the runs and parent links of a state directory in format 1.

Its outbox, journal and request digests are as they are now. Its records were msgpack maps, without
the fields that were at their default, and a run's record had its held spans in it.
"""

from collections.abc import Iterable
from functools import cache
from operator import itemgetter
from typing import Any

from gapline.budget import lineage as states
from gapline.budget.core import FINISHED, LIVE, PAUSED, Budget
from gapline.budget.item import Item, Name, id_number
from gapline.budget.lineage import Lineage
from gapline.budget.receipt import Reason
from gapline.budget.run import Phase, Run
from gapline.budget.tally import Tally
from gapline.budget.usage import Usage
from gapline.fingerprints import fingerprint_of
from gapline.otlp.framing import content_of, fields, framed
from gapline.settings.model import PolicySettings
from gapline.wire import tags
from gapline.wire.reader import SpanReader

Stored = dict[str, Any]

_MARK_BYTES = 96  # for each span, which the stored count of bytes left out
_TALLY_FIELDS = (
    *("start", "end", "fragments", "others", "errors", "call_ids"),
    *("more_call_ids", "cut_values", "cut_bytes", "ancestors", "renewals"),
)
_ACCOUNT_FIELDS = (
    *("ordinal", "sequence", "upstream_dropped", "unresolved", "anchor_trace", "anchor_is_top"),
)


def with_old_timing(policy: str) -> str:
    """The journal replays with no opening, so that spans that have left get the same ordinals.

    Its log records were relayed, and must fill their lane with the same bytes again.
    """
    stored = PolicySettings.model_validate_json(policy).model_dump(exclude_unset=True)
    stored["budget"] = stored.get("budget", {}) | {"opening": 2**60}
    stored["logs"] = {"fragments": "off"}
    return PolicySettings.model_validate(stored).model_dump_json(exclude_unset=True)


class Upgrade:
    """Held spans are admitted afresh, so some may leave at once: see the budget's outlet."""

    def __init__(self, budget: Budget, reader: SpanReader) -> None:
        self._budget, self._reader = budget, reader
        self._origin = cache(lambda origin: self._item(origin, b"").origin)

    def restore(self, runs: Iterable[Stored], lineages: Iterable[Stored]) -> None:
        in_order = sorted(runs, key=itemgetter("turn"))
        restored = [self._run(stored) for stored in in_order]
        for run in restored:
            self._budget.restore(run)
        for stored in lineages:
            self._budget.lineages.restore(self._lineage(stored))
        self._budget.resume()
        for run, stored in zip(restored, in_order, strict=True):
            if held := [self._held(span) for span in stored.get("held", ())]:
                self._budget.readmit(run, held)

    def _lineage(self, stored: Stored) -> Lineage:
        lineage = Lineage(stored["key"])
        lineage.is_finished = stored.get("resting", False)
        lineage.group, lineage.last_use = int(lineage.is_finished), stored["turn"]
        lineage.run = stored.get("run", b"")
        origins = [self._origin(origin) for origin in stored.get("origins", ())]
        for span_id, (parent, name, start, end, origin) in stored.get("omitted", {}).items():
            item = Item(None, origins[origin])
            item.id, item.parent, item.name = _id(span_id), _id(parent), Name(name)
            item.start, item.end = _signed(start), _signed(end)
            lineage.omit(item)
        for span_id, has_child in stored.get("sent", {}).items():
            lineage.note_left(_id(span_id))
            if has_child:
                lineage.add_to_state(_id(span_id), states.AWAITED | states.CHILD)
        for span_id, is_reported in stored.get("awaited", {}).items():
            flags = states.AWAITED | states.CHILD | (states.REPORTED if is_reported else 0)
            is_remote = span_id in stored.get("remote", ())
            lineage.add_to_state(_id(span_id), flags | (states.REMOTE if is_remote else 0))
        return lineage

    def _run(self, stored: Stored) -> Run:
        run = self._budget.new_run(stored["key"], stored.get("profile", ""))
        window, accounts, held = run.window, run.window.accounts, stored.get("held", ())
        for name in _ACCOUNT_FIELDS:
            setattr(accounts, name, stored.get(name, getattr(accounts, name)))
        accounts.anchor = _id(stored.get("anchor", b""))
        for reason, tally in stored.get("tallies", {}).items():
            self._add_tally(run, Reason(reason), tally)

        # Those counted held spans too, which are about to be admitted again.
        secured = sum(
            1 + len(s.get("events", "")) - s.get("slots", 1) for s in held if s.get("kind") != "r"
        )
        fragments = sum((s.get("kind", "") + s.get("events", "")).lower().count("f") for s in held)
        window.slots_spent = max(0, stored.get("used", 0) - secured)
        window.fragments_spent = max(0, stored.get("fragments", 0) - fragments)
        window.bytes_spent = stored.get("sent_bytes", 0) + _MARK_BYTES * accounts.ordinal
        window.renewals_spent = stored.get("renewals", 0)
        window.set_limits(window.limits)

        run.last_use, run.seen_at = stored["turn"], stored.get("seen_at", 0.0)
        run.report_at, run.interims = stored.get("report_at", 0.0), stored.get("interims", 0)
        run.traces = dict.fromkeys(stored.get("traces", ()))
        run.has_top = accounts.anchor_is_top and run.name is None
        run.was_settled_by_top = stored.get("ended_by_top", False)
        run.was_settled_by_root = stored.get("ended_by_root", False)
        if not stored.get("resting"):
            run.phase, run.group = Phase.RUNNING, LIVE
        else:
            run.phase, run.group = (
                (Phase.FINISHED, FINISHED) if run.has_top else (Phase.PAUSED, PAUSED)
            )
        return run

    def _add_tally(self, run: Run, reason: Reason, stored: Stored) -> None:
        tally = Tally(reason, self._origin(stored["origin"]), stored["after_ordinal"])
        for name in _TALLY_FIELDS:
            value = stored.get(name, getattr(tally, name))
            setattr(tally, name, _signed(value) if name in ("start", "end") else value)
        tally.gap_position = int(stored.get("has_lost_a_span", False))
        tally.knows_steps = not tally.others
        tally.call_id_bytes = len(str(tally.call_ids).encode())
        for name, count in stored.get("names", {}).items():
            tally.count_name(Name(name), count)
        run.window.accounts.tallies.append(tally)

        usage = Usage(b"", b"")
        usage.turns = stored.get("model_turns", 0)
        if (tokens := stored.get("input_tokens")) is not None:
            usage.input_tokens, usage.stated_input = tokens, 1
        if (tokens := stored.get("output_tokens")) is not None:
            usage.output_tokens, usage.stated_output = tokens, 1
        if usage.turns or usage.stated_input or usage.stated_output:
            run.window.accounts.has_turns = True
            run.window.accounts.add_missed_usage(reason, usage)
            run.window.usage_slots = int(run.window.limits.writes_usage)

    def _held(self, stored: Stored) -> Item:
        item = self._item(stored["origin"], stored["payload"])
        item.dropped_events = 0  # They have been counted.
        item.cut_values, item.cut_bytes = stored.get("cut_values", 0), stored.get("cut_bytes", 0)
        return item

    def _item(self, origin: bytes, span: bytes) -> Item:
        """An origin was a resource's group with one scope's group in it, and no spans."""
        resource = b"".join(f.whole() for f in fields(origin) if f.tag != tags.SCOPE_GROUP)
        scope = content_of(origin, tags.SCOPE_GROUP) + framed(tags.ITEM, span)
        request = framed(tags.RESOURCE_GROUP, resource + framed(tags.SCOPE_GROUP, scope))
        return self._reader.read(request)[0]


def _id(span_id: bytes) -> int:
    return id_number(span_id) if len(span_id) in (0, 8) else fingerprint_of(span_id)


def _signed(time: int) -> int:
    return time - 2**64 if time >= 2**63 else time
