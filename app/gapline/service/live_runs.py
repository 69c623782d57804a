"""A tenant's busiest live runs, found without keeping its requests waiting."""

import heapq
import threading
import time
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import methodcaller
from typing import NamedTuple, TypeVar

import msgspec

from gapline.budget.core import LIVE
from gapline.budget.run import Run
from gapline.conventions import kind
from gapline.receivers.admin import MOST_RUNS
from gapline.service.pipeline import Pipeline

T = TypeVar("T")

_RUNS_AT_A_TIME = 2000
_UNPACKED_AT_A_TIME = 100
_PAUSE_SECONDS = 0.001
# A ranking is used for this many times as long as it took, however many people are watching.
_REUSE = 100


class Ranked(NamedTuple):
    events: int
    signal: str
    key: bytes
    service: str


class LiveRun(msgspec.Struct, frozen=True):
    """Names and counts, never content. None is unknown."""

    tenant: str | None
    signal: str
    id: str
    service: str | None
    age_seconds: float
    idle_seconds: float
    events_arrived: int
    events_left: int
    events_held: int
    events_omitted: int
    turns: int | None
    input_tokens: int | None
    output_tokens: int | None
    errors: int
    repeating: str | None


class LiveRuns:
    """Any thread but the event loop's may use it."""

    def __init__(self, tenant: str, pipeline: Pipeline) -> None:
        self._tenant, self._pipeline = tenant, pipeline
        self._lock = threading.Lock()
        self._ranking: list[Ranked] = []
        self._stale_at = 0.0

    def count(self) -> int:
        with self._pipeline.inspect() as stage:
            return stage.budget.runs.count(LIVE)

    def busiest(self) -> list[Ranked]:
        """In order. Among very many runs, the order may be a few seconds old."""
        with self._lock:
            if time.monotonic() >= self._stale_at:
                started = time.thread_time()
                self._ranking = self._rank()
                cost = time.thread_time() - started
                self._stale_at = time.monotonic() + (_REUSE * cost if cost > _PAUSE_SECONDS else 0)
            return self._ranking

    def describe(self, ranked: Ranked) -> LiveRun | None:
        """As it is now. None if it has settled."""
        with self._pipeline.inspect() as stage:
            run = stage.budget.runs.get(ranked.key)
            return self._describe(run) if run and run.group == LIVE else None

    def _rank(self) -> list[Ranked]:
        with self._pipeline.inspect() as stage:
            known = list(stage.budget.runs.records.values())
        every = chain.from_iterable(with_pauses(known, _RUNS_AT_A_TIME))
        live = (record for record in every if record.group == LIVE)
        busiest = heapq.nlargest(MOST_RUNS, live, key=methodcaller("extent"))
        ranking: list[Ranked] = []
        for some in with_pauses(busiest, _UNPACKED_AT_A_TIME):
            with self._pipeline.inspect() as stage:
                for run in filter(None, (stage.budget.runs.get(record.key) for record in some)):
                    if events := run.extent():  # Exempt spans are not counted.
                        ranking.append(Ranked(events, run.signal(), run.key, run.service))
        return sorted(ranking, reverse=True)

    def _describe(self, run: Run) -> LiveRun:
        window, now = run.window, self._pipeline.now()
        accounts, repeating = window.accounts, window.ranker.repeating
        held = sum([item.slots for item in window.held() if not item.has(kind.STAND_IN)])
        usage = accounts.usage_so_far(window.held_usage())
        return LiveRun(
            tenant=self._tenant or None,
            signal=run.signal(),
            id=run.id(),
            service=run.service or None,
            age_seconds=round(now - run.started_at, 1),
            idle_seconds=round(now - run.seen_at, 1),
            events_arrived=accounts.events_arrived,
            events_left=accounts.events_left,
            events_held=held,
            events_omitted=accounts.events_arrived - accounts.events_left - held,
            turns=usage.turns if accounts.has_turns else None,
            input_tokens=usage.input_tokens if usage.stated_input else None,
            output_tokens=usage.output_tokens if usage.stated_output else None,
            errors=accounts.errors,
            repeating=repeating.text.decode(errors="replace") if repeating else None,
        )


def with_pauses(items: Sequence[T], at_a_time: int) -> Iterator[Sequence[T]]:
    """A thread that never pauses makes the event loop wait 5 ms for each of its turns."""
    for start in range(0, len(items), at_a_time):
        if start:
            time.sleep(_PAUSE_SECONDS)
        yield items[start : start + at_a_time]
