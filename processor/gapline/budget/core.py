"""The budget across all runs: routing, settling, timers and the bounds on memory."""

import os
from collections.abc import Callable, Iterable
from itertools import groupby
from operator import attrgetter

from gapline.budget import admission, ending, settling
from gapline.budget.ledger import Ledger
from gapline.budget.limits import Profiles
from gapline.budget.lineage import Lineage, Lineages
from gapline.budget.receipt import Reason, Trigger
from gapline.budget.reporting import Reporter
from gapline.budget.run import Run, run_key
from gapline.budget.span import RECEIPT, STAND_IN, Medium, Span
from gapline.budget.table import Table
from gapline.settings.budget import BudgetSettings, RunSettings

_ROUTE = attrgetter("trace_id", "run_id", "profile")
_FAILURES = tuple(reason for reason in Reason if reason.is_failure)


class Budget:
    """Each call gives the spans that leave, in order. `now` is seconds on any steady clock.

    The same calls on the same state with the same `random_bytes` give the same spans, which is
    what lets the spool recover by replaying them. It is not thread-safe.
    """

    def __init__(
        self,
        limits: BudgetSettings,
        settings: RunSettings,
        medium: Medium,
        *,
        instance: str,
        random_bytes: Callable[[int], bytes] = os.urandom,
        stored_runs: Iterable[Run] | None = None,
        stored_lineages: Iterable[Lineage] | None = None,
    ) -> None:
        self.runs = Table(stored_runs)
        self.lineages = Lineages(
            settings.max_link_bytes, settings.max_omitted_spans, stored_lineages
        )
        self._profiles = Profiles(limits)
        self._settings = settings
        self._medium = medium
        self._reporter = Reporter(instance, random_bytes)

        self._holding = {key: run.held_bytes for key, run in self.runs.active.items() if run.held}
        self.held_bytes = sum(self._holding.values())
        everyone = (*self.runs.active.values(), *self.runs.resting.values())
        self._unreported = {run.key: run for run in everyone if run.tallies}
        self._failing: dict[bytes, None] = {}
        self.evictions = 0

        self._out: list[Span] = []
        self._open: dict[bytes, Ledger] = {}

    def admit(self, spans: Iterable[Span], now: float) -> list[Span]:
        """Take one request's spans."""
        for (trace_id, run_id, profile), stretch in groupby(spans, _ROUTE):
            limits = self._profiles.limits(profile)
            key = run_key(trace_id, None if limits.exempt else run_id)
            if key is None:
                self._out += stretch
                continue
            ledger, lineage = self._ledger(key, trace_id), self.lineages[trace_id]
            run = ledger.run
            run.resting = lineage.resting = False
            run.seen_at, lineage.run = now, key
            if limits.exempt:
                admission.pass_exempt(ledger, stretch, lineage)
                continue
            if profile and not run.profile:
                run.profile, ledger.limits = profile, limits
                settling.recount_reserve(ledger)
            if run_id is not None and trace_id not in run.traces:
                _enter_trace(ledger, trace_id)
            admission.admit(ledger, stretch, lineage)

        for ledger in self._open.values():
            if ledger.run.held:
                ending.fit(ledger)
        for ledger in self._open.values():
            if settling.top_has_arrived(ledger):
                self._settle(ledger, Trigger.ROOT)
            for top in ledger.tops:
                lineage = self.lineages[top.trace_id]
                is_over = ledger.run.resting or (ledger.name is not None and top.id in lineage.sent)
                lineage.resting = is_over and not lineage.awaited_here
        return self._finish(now)

    def fail(self, spans: Iterable[Span], reason: Reason, now: float) -> list[Span]:
        """Account for spans that will never reach the back end. `report_failures` says so.

        Losing a receipt or a stand-in is not reported in turn, or it might never end.
        """
        for span in spans:
            exempt = self._profiles.limits(span.profile).exempt
            key = run_key(span.trace_id, None if exempt else span.run_id)
            if key is None or span.kind in (RECEIPT, STAND_IN):
                continue
            ledger, lineage = self._ledger(key, span.trace_id), self.lineages[span.trace_id]
            # If it left and the lineage has forgotten it, its children may have left too.
            if lineage.sent.pop(span.id, span.marked_upstream or bool(span.ordinal)) and span.id:
                lineage.awaited[span.id] = True
            ledger.omit([span], reason)
            self._failing[key] = None
        self._close(now, used=False)
        return self._finish(now)

    def report_failures(self, now: float) -> list[Span]:
        for key in self._failing:
            self._reporter.report(self._ledger(key), Trigger.INTERIM, _FAILURES)
        self._failing.clear()
        self._close(now, used=False)
        return self._finish(now)

    def is_due(self, now: float) -> bool:
        """Whether `tick` has anything to do."""
        return self._oldest_is_idle(now) or bool(self._due_for_interim(now))

    def tick(self, now: float) -> list[Span]:
        """Settle idle runs and write interim receipts. Call it about once a second."""
        while self._oldest_is_idle(now):
            self._settle(self._ledger(next(iter(self.runs.active))), Trigger.IDLE)
            self._close(now)
        for run in self._due_for_interim(now):
            self._reporter.report(self._ledger(run.key), Trigger.INTERIM)
            run.interims += 1
            run.report_at = now + self._interim_interval(run)
            self._close(now, used=False)
        return self._finish(now)

    def settle_all(self, now: float) -> list[Span]:
        """Let go of everything: at shutdown, at the end of a file, or on a flush."""
        for key in dict.fromkeys([*self.runs.active, *sorted(self._unreported)]):
            self._settle(self._ledger(key), Trigger.SHUTDOWN)
            self._close(now)
        return self._finish(now)

    def _oldest_is_idle(self, now: float) -> bool:
        oldest = next(iter(self.runs.active.values()), None)
        return oldest is not None and now - oldest.seen_at >= self._settings.idle_timeout

    def _due_for_interim(self, now: float) -> list[Run]:
        due = [run for run in self._unreported.values() if run.report_at <= now]
        return sorted(due, key=attrgetter("number"))

    def _interim_interval(self, run: Run) -> float:
        return self._settings.interim_after * 2.0 ** min(run.interims, 32)

    def _settle(self, ledger: Ledger, trigger: Trigger) -> None:
        run = ledger.run
        settling.release(ledger, early=trigger is not Trigger.ROOT)
        if run.tallies:
            self._reporter.report(ledger, trigger)
        run.resting, run.report_at = True, 0

    def _ledger(self, key: bytes, trace_id: bytes = b"") -> Ledger:
        ledger = self._open.get(key)
        if ledger is None:
            run = self.runs.get(key) or Run(key, anchor_trace=trace_id, resting=True)
            limits = self._profiles.limits(run.profile)
            ledger = self._open[key] = Ledger(run, limits, self.lineages, self._medium, self._out)
        return ledger

    def _close(self, now: float, *, used: bool = True) -> None:
        """Put the open runs back. Spans and settling count as use; a receipt does not."""
        for key, ledger in self._open.items():
            run = ledger.run
            if run.tallies:
                ledger.count_omitted()
                run.report_at = run.report_at or now + self._interim_interval(run)
                self._unreported[key] = run
            elif self._unreported.pop(key, None):
                self._failing.pop(key, None)
            self.held_bytes += run.held_bytes - self._holding.get(key, 0)
            if used or not run.held:
                self._holding.pop(key, None)
            if run.held:
                self._holding[key] = run.held_bytes
            self.runs.put(run, used=used)
        self._open.clear()
        self.lineages.put_back()

    def _finish(self, now: float) -> list[Span]:
        self._close(now)
        if self.held_bytes > self._settings.max_held_bytes:
            self._hold_less(now)
        while len(self.runs) > self._settings.max_runs:
            run = next(iter((self.runs.resting or self.runs.active).values()))
            if not run.resting or run.tallies:
                self._evict(run.key, now)
            self.runs.remove(run)
        for lineage in self.lineages.excess():
            if owner := self.runs.get(lineage.run):
                # A named run goes on without a trace that it has left behind.
                is_in_use = owner.name is None or any(s.trace_id == lineage.key for s in owner.held)
                if (is_in_use or not owner.anchor) and not owner.resting:
                    self._evict(owner.key, now)
                owner.unresolved += lineage.take_unresolved()
                self.runs.put(owner, used=False)
            self.lineages.forget(lineage)
        out, self._out = self._out, []
        return out

    def _hold_less(self, now: float) -> None:
        """Settling a run spends its reserve, so first let the runs over budget hold less of it."""
        most = self._settings.max_held_bytes
        for key in list(self._holding):
            run = self.runs.active[key]
            if self.held_bytes <= most * 3 // 4:
                break
            if ending.can_squeeze(run, self._profiles.limits(run.profile)):
                ending.fit(self._ledger(key), squeeze=True)
                self._close(now, used=False)
        while self.held_bytes > most:
            self._evict(next(iter(self._holding)), now)

    def _evict(self, key: bytes, now: float) -> None:
        ledger = self._ledger(key)
        self.evictions += not ledger.run.resting
        self._settle(ledger, Trigger.EVICTED)
        self._close(now)


def _enter_trace(ledger: Ledger, trace_id: bytes) -> None:
    """A named run moves on to another trace, where its next receipt belongs."""
    run = ledger.run
    run.traces = (*run.traces[-ledger.limits.slots :], trace_id)
    run.anchor_is_top = run.anchor_is_top and run.anchor_trace == trace_id
