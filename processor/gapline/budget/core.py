"""The budget across all runs: routing, timers and the bounds on memory."""

import os
from collections.abc import Callable
from typing import Final, cast, final

from mypy_extensions import i64

from gapline.budget import run as causes
from gapline.budget.histories import Histories
from gapline.budget.item import ITEM_OVERHEAD, Item
from gapline.budget.limits import Profiles
from gapline.budget.lineage import Lineage
from gapline.budget.lineages import Lineages
from gapline.budget.outlet import Editor, Outlet
from gapline.budget.receipt import Reason, Trigger
from gapline.budget.registry import Packed, Record, Registry
from gapline.budget.reporting import Reporter
from gapline.budget.run import Phase, Run, Settle, run_key
from gapline.budget.window import ALL_DUE, Window
from gapline.conventions import kind
from gapline.settings.model import PolicySettings

# The groups of runs. When there are too many, the last group is forgotten first.
LIVE: Final = 0
PAUSED: Final = 1
FINISHED: Final = 2

_WORTH_PREFETCHING: Final = 16  # items in a row
_REASONS: Final = list(Reason)
_FAILURES: Final = [reason for reason in Reason if reason.is_failure]


@final
class Budget:
    """Each call gives the spans and log records that leave, in order.

    `now` is seconds on any steady clock. The same calls on the same state with the same
    `random_bytes` give the same items. It is not thread-safe.
    """

    def __init__(
        self,
        policy: PolicySettings,
        editor: Editor,
        instance: str,
        random_bytes: Callable[[int], bytes] = os.urandom,
        archive: str | None = None,
    ) -> None:
        """`archive` is where every span is kept as it arrived, for receipts to say."""
        settings = policy.run
        self.runs: Final[Registry[Run]] = Registry(3)
        self.lineages: Final = Lineages(int(settings.max_link_bytes), settings.max_omitted_spans)
        self.outlet: Final = Outlet(policy, editor, self.lineages)
        self.histories: Final = Histories(int(settings.max_history_bytes))
        self.profiles: Final = Profiles(policy)
        self.evictions = 0
        self.restored_time = 0.0  # the latest at which a stored run was seen
        self._idle_timeout = settings.idle_timeout
        self._max_delay = settings.max_delay
        self._interim_after = settings.interim_after
        self._max_runs = settings.max_runs
        self._reporter: Final = Reporter(instance, archive, random_bytes, self.lineages)
        self._timed: Final[dict[bytes, Run]] = {}  # see `Run.has_timers`
        self._failing: Final[dict[bytes, None]] = {}
        self._open: Final[dict[bytes, Run]] = {}
        self._least_held: i64 = 0  # what `relieve` could not get below

    def new_run(self, key: bytes, profile: str) -> Run:
        return Run(key, profile, Window(self.profiles.limits(profile), self.outlet))

    def restore(self, run: Run) -> None:
        """Take a stored run. `resume` must follow."""
        self.runs.restore(run)
        self._set_timers(run)
        self.histories.count(run)
        self.restored_time = max(self.restored_time, run.seen_at)

    def resume(self) -> None:
        self.runs.resume()
        self.lineages.registry.resume()

    def readmit(self, run: Run, items: list[Item]) -> None:
        """Take back spans that an earlier release held. Any that leave wait in the outlet."""
        for item in items:
            lineage = self.lineages.open(item.trace_id)
            lineage.is_resend(item)
            item.arrived_at = run.seen_at
            self._touch(run).window.admit(item, lineage)
        self._close(run.seen_at, is_use=False)

    def admit(self, items: list[Item], now: float) -> list[Item]:
        """Take one request's spans or log records."""
        first: i64 = 0
        while first < len(items):
            stop, leader = first + 1, items[first]
            while stop < len(items) and _go_the_same_way(items[stop], leader):
                stop += 1
            self._admit_to_one_run(items, first, stop, now)
            first = stop

        for run in self._open.values():
            cause = run.after_request(self.lineages.open(run.key) if run.is_trace else None)
            if cause is not None:
                self._settle(run, cause)
        for item in items:
            if item.was_held():
                item.copy_lent_payload()
        return self._finish(now)

    def fail(self, items: list[Item], reason: Reason, now: float) -> list[Item]:
        """Account for spans that will never reach the back end. `report_failures` says so.

        Losing a receipt or a stand-in is not reported in turn, or it might never end.
        """
        for item in items:
            if not item.has(kind.RECEIPT | kind.STAND_IN):
                run = self._run_of(item, self.profiles.limits(item.origin.profile).is_exempt)
                if run is not None and self.lineages.of(item).note_failure(item):
                    run.window.accounts.has_turns |= item.has(kind.TURN)
                    run.window.accounts.note_context(item)
                    run.window.omit(item, self.lineages.of(item), reason)
                    self._note_failure(run)
        return self._finish(now, is_use=False)

    def note_cut(self, item: Item, now: float) -> list[Item]:
        """The same for a span that the back end took only once its `cut_values` had been cut."""
        run = self._run_of(item, self.profiles.limits(item.origin.profile).is_exempt)
        if run is not None:
            run.window.accounts.note_cut(item, Reason.EXPORT_FAILED)
            self._note_failure(run)
        return self._finish(now, is_use=False)

    def report_failures(self, now: float) -> list[Item]:
        for key in self._failing:
            if (run := self.runs.get(key)) is not None:
                self._reporter.report(self._touch(run), Trigger.INTERIM, _FAILURES)
        self._failing.clear()
        return self._finish(now, is_use=False)

    def is_due(self, now: float) -> bool:
        """Whether `tick` has anything to do."""
        return bool(self._idle_run(now) or self._due_runs(now))

    def tick(self, now: float) -> list[Item]:
        """Release due spans, settle silent runs and write interim receipts. Call it each second."""
        for run in self._due_runs(now):
            self._touch(run)
            cause = self._cause_to_settle(run, now)
            if cause is not None:
                self._settle(run, cause)
            else:
                run.window.release(now - self._max_delay)
                if run.window.accounts.tallies and 0 < run.report_at <= now:
                    self._reporter.report(run, Trigger.INTERIM, _REASONS)
                    run.interims += 1
                    run.report_at = now + self._interim_interval(run)
            self._close(now, is_use=False)
        while (idle := self._idle_run(now)) is not None:
            self._settle(self._touch(idle), causes.IDLE)
            self._close(now, is_use=False)
        return self._finish(now)

    def flush(self, now: float) -> list[Item]:
        """Make everything due, and settle each run as far as its renewals go."""
        for run in self._by_last_use(list(self._timed.values())):
            self._touch(run).window.release(ALL_DUE)
            self._settle(run, causes.FLUSH)
        return self._finish(now, is_use=False)

    def shut_down(self, now: float) -> list[Item]:
        """Let go of everything. A run that holds nothing and owes no receipt stays as it is."""
        for run in self._by_last_use(list(self._timed.values())):
            self._settle(self._touch(run), causes.SHUTDOWN)
        return self._finish(now, is_use=False)

    def salvage(self, arriving: list[Item]) -> list[Item]:
        """After a call has raised: each span that is still in the budget, or was on its way in."""
        held = [item for run in (self._timed | self._open).values() for item in run.window.held()]
        unique = dict.fromkeys([*self.outlet.take(), *held, *arriving])
        return [item for item in unique if item.payload is not None]

    def holding(self) -> list[Run]:
        return [run for run in self._timed.values() if run.window.queue is not None]

    def held_memory(self) -> i64:
        """With every payload in memory."""
        return self.outlet.held_bytes + ITEM_OVERHEAD * self.outlet.held_spans

    def excess_over(self, content_bytes: int, link_bytes: int) -> int:
        """What to `relieve`, if anything, where held content can overflow to a disk."""
        content, links = int(self.outlet.held_bytes), int(self.outlet.held_spans) * ITEM_OVERHEAD
        if not self._is_worth_relieving():
            return 0
        excess = content - content_bytes * 7 // 8 if content > content_bytes else 0
        return max(excess, links - link_bytes * 7 // 8 if links > link_bytes else 0)

    def _is_worth_relieving(self) -> bool:
        """False if little has been added since `relieve` found only endings, which must stay."""
        self._least_held = min(self._least_held, self.held_memory())
        return self.held_memory() > self._least_held + self._least_held // 8

    def keep_within(self, memory: int, now: float) -> list[Item]:
        """For a caller with no disk for held content to overflow to."""
        if self._is_worth_relieving() and self.held_memory() > memory:
            return self.relieve(self.held_memory() - memory * 7 // 8, now)
        return []

    def relieve(self, excess: int, now: float) -> list[Item]:
        """Hold so many bytes less. The oldest spans become due, and if that is not enough, runs
        that are over their budget give way down to their endings."""
        target = self.held_memory() - excess
        runs = self.holding()
        runs.sort(key=lambda run: (_held_since(run), run.last_use))
        for run in runs:
            if self.held_memory() > target:
                self._touch(run).window.release(ALL_DUE)
        for run in runs:
            if self.held_memory() > target and run.window.is_outgrown:
                self._touch(run).window.give_way(0)
        self._least_held = self.held_memory() if self.held_memory() > target else 0
        return self._finish(now, is_use=False)

    def _admit_to_one_run(self, items: list[Item], first: i64, stop: i64, now: float) -> None:
        leader = items[first]
        is_exempt = self.profiles.limits(leader.origin.profile).is_exempt
        run = None if leader.has(kind.PASSES) else self._run_of(leader, is_exempt)
        if run is None:
            self.outlet.leaving += items[first:stop]
            return
        lineage = self._enter(run, leader, now, is_exempt)
        if stop - first >= _WORTH_PREFETCHING:
            run.window.prefetch(items[first:stop], lineage)
        for at in range(first, stop):
            item = items[at]
            if is_exempt:
                run.note_span(item)
                run.window.pass_exempt(item, lineage)
            elif lineage.is_resend(item):
                self.outlet.resent_spans += 1
            else:
                item.arrived_at = now
                lineage.is_finished = run.name is not None and (
                    lineage.is_finished or item.is_top()
                )
                run.note_span(item)
                run.window.admit(item, lineage)

    def _note_failure(self, run: Run) -> None:
        self._failing[run.key] = None
        run.forget_history()  # or every later turn would point to what is not there

    def _run_of(self, item: Item, is_exempt: bool) -> Run | None:
        key = run_key(item, is_exempt)
        if key is None:
            return None
        run = self._open.get(key)
        if run is None:
            profile = item.origin.profile if item.origin.is_of_records else ""
            run = self.runs.get(key) or self.new_run(key, profile)
            accounts = run.window.accounts
            accounts.anchor_trace = accounts.anchor_trace or item.trace_id
            self._touch(run)
        return run

    def _enter(self, run: Run, item: Item, now: float, is_exempt: bool) -> Lineage:
        if run.group < 0:
            run.service, run.started_at = run.service or item.origin.service, now
        run.wake(now)
        profile = item.origin.profile
        if profile and not run.profile and not is_exempt:
            run.profile = profile
            run.window.set_limits(self.profiles.limits(profile))
        run.enter(item)
        lineage = self.lineages.of(item)
        lineage.run = run.key
        return lineage

    def _touch(self, run: Run) -> Run:
        """Open a run for a change. `_close` must follow."""
        self._open[run.key] = run
        return run

    def _settle(self, run: Run, cause: Settle) -> None:
        trigger, accounts = run.settle(cause), run.window.accounts
        if accounts.tallies:
            self._reporter.report(run, trigger, _REASONS)
        if run.phase is Phase.FINISHED and not accounts.tallies:
            accounts.usage = accounts.failed_usage = None
            if cause is not causes.REMOTE_TOP:  # To a gateway, each turn is such a top span.
                run.forget_history()
            if run.is_trace:
                self.lineages.open(run.key).is_finished = True

    def _idle_run(self, now: float) -> Run | None:
        oldest = self.runs.oldest(LIVE)
        run = self.runs.unpacked(oldest) if oldest is not None else None
        return run if run is not None and now - run.seen_at >= self._idle_timeout else None

    def _due_runs(self, now: float) -> list[Run]:
        due = [
            run
            for run in self._timed.values()
            if (run.window.accounts.tallies and run.report_at <= now)
            or self._cause_to_settle(run, now) is not None
            or run.window.has_due_head(now - self._max_delay)
        ]
        return self._by_last_use(due)

    def _cause_to_settle(self, run: Run, now: float) -> Settle | None:
        lineage = self.lineages.registry.get(run.key) if run.phase is Phase.CLOSING else None
        return run.after_silence(
            now, self._idle_timeout, lineage is not None and lineage.unseen > 0
        )

    def _by_last_use(self, runs: list[Run]) -> list[Run]:
        """An order that is the same after a restart."""
        return sorted(runs, key=lambda run: run.last_use)

    def _interim_interval(self, run: Run) -> float:
        return self._interim_after * float(1 << min(run.interims, 32))

    def _set_timers(self, run: Run) -> None:
        if run.has_timers():
            self._timed[run.key] = run
        elif self._timed:
            self._timed.pop(run.key, None)

    def _close(self, now: float, is_use: bool) -> None:
        """Put the open runs back. A run keeps its place in line unless spans came or it settled."""
        for run in self._open.values():
            if run.window.accounts.tallies and not run.report_at:
                run.report_at = now + self._interim_interval(run)
            self._set_timers(run)
            if run.window.shortener is not None:
                self.histories.count(run)
            group: i64 = (
                LIVE if run.is_live() else PAUSED if run.phase is Phase.PAUSED else FINISHED
            )
            if is_use or group != run.group:
                self.runs.use(run, group)
            else:
                self.runs.note_change(run)
        self._open.clear()
        self.lineages.close()

    def _finish(self, now: float, is_use: bool = True) -> list[Item]:
        self._close(now, is_use)
        runs = self.runs
        for _ in range(len(runs) - self._max_runs):
            record = cast(Record, runs.oldest(FINISHED) or runs.oldest(PAUSED) or runs.oldest(LIVE))
            if record.group == FINISHED and isinstance(record, Packed):  # It has nothing to say.
                runs.remove(record)
                continue
            run = runs.unpacked(record)
            self._evict(run, now)
            runs.remove(run)
            self.histories.forget(run)
        for run in self.histories.make_room():
            self.runs.note_change(run)
        while (lineage := self.lineages.next_to_forget()) is not None:
            self._forget(lineage, now)
        return self.outlet.take()

    def _forget(self, lineage: Lineage, now: float) -> None:
        """Runs that still use a trace's links settle before those go."""
        owner = self.runs.get(lineage.key if lineage.run == b"" else lineage.run)
        # A named run goes on without a trace that it has left behind.
        if owner is not None and (owner.name is None or not owner.window.accounts.anchor):
            self._evict(owner, now)
        for run in self._by_last_use(self.holding()) if lineage.held else []:
            if any(item.lineage is lineage for item in run.window.held()):
                self._evict(run, now)
        if owner is not None:
            owner.window.accounts.unresolved += lineage.take_unresolved()
            self.runs.note_change(owner)
        self.lineages.forget(lineage)

    def _evict(self, run: Run, now: float) -> None:
        if run.phase is not Phase.FINISHED or run.has_unfinished_business():
            self.evictions += 0 if run.phase is Phase.FINISHED else 1
            self._settle(self._touch(run), causes.FORGOTTEN)
            self._close(now, is_use=False)


def _go_the_same_way(item: Item, other: Item) -> bool:
    """Readers give consecutive spans of a trace one and the same id object."""
    return (
        item.trace_id is other.trace_id
        and item.origin is other.origin
        and item.has(kind.PASSES) == other.has(kind.PASSES)
        and (item.run_id is other.run_id or item.run_id == other.run_id)
    )


def _held_since(run: Run) -> float:
    head = run.window.queue.head() if run.window.queue is not None else None
    return head.arrived_at if head is not None else 0.0
