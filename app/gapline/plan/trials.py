"""The alternatives, and what each of them would let through."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gapline.apply.replay import Replay
from gapline.budget.item import Item
from gapline.otlp.files import Request
from gapline.otlp.signals import Signal
from gapline.plan.noise import Noise
from gapline.plan.totals import Arrivals, Outcome, Totals, sum_of
from gapline.settings.model import Settings

SIGNALS = (Signal.TRACES, Signal.LOGS)


def _outcomes() -> dict[Signal, Outcome]:
    return {signal: Outcome(signal is Signal.LOGS) for signal in SIGNALS}


@dataclass(eq=False)
class Trial:
    """`flags` and `preset` change the settings that were given, and matter only to `signals`."""

    settings: Settings
    flags: Mapping[str, object] = field(default_factory=dict)
    preset: str | None = None
    signals: tuple[Signal, ...] = SIGNALS
    outcomes: dict[Signal, Outcome] = field(default_factory=_outcomes)

    @property
    def out(self) -> Totals:
        return sum_of(each.out for each in self.outcomes.values())

    @property
    def touched_runs(self) -> int:
        return len({run for each in self.outcomes.values() for run in each.touched_runs})

    @property
    def runs_with_gaps(self) -> int:
        return len({run for each in self.outcomes.values() for run in each.runs_with_gaps})


class Plan:
    """The first trial is of the settings as they were given."""

    def __init__(self, trials: Sequence[Trial], closing: contextlib.ExitStack) -> None:
        self.trials = trials
        self._arrivals = Arrivals()
        self.arrived, self.runs = self._arrivals.totals, self._arrivals.runs
        self.noise = Noise()
        memory = max(1, trials[0].settings.run.max_held_bytes // len(trials))
        self._replays = {
            trial: closing.enter_context(contextlib.closing(Replay(trial.settings, memory)))
            for trial in trials
        }

    def take(self, request: Request) -> None:
        """Raises BadInputError, with nothing changed, if the request cannot be read."""
        for trial, replay in self._replays.items():
            for items in replay.read(request) if request.signal in trial.signals else ():
                if trial is self.trials[0]:
                    self._arrivals.count(items)
                    self.noise.count(items)
                _let_out(trial, replay, replay.admit(items))
        self.arrived.bytes += len(request.data) if request.signal in SIGNALS else 0

    def finish(self) -> None:
        """Only the trials that differ for what has arrived stay."""
        for trial, replay in self._replays.items():
            _let_out(trial, replay, replay.finish())
            trial.outcomes |= {s: self.trials[0].outcomes[s] for s in {*SIGNALS} - {*trial.signals}}
        counts = {Signal.TRACES: self.arrived.spans, Signal.LOGS: self.arrived.log_records}
        self.trials = [
            trial
            for trial in self.trials
            if any(map(counts.get, trial.signals))
            and (self.arrived.spans or "events" not in trial.flags)
        ]

    def recommended(self) -> Trial:
        """From the given budget up, the smallest that keeps the most turns, calls and errors."""
        given = self.trials[0].settings
        own = [
            trial
            for trial in self.trials
            if not trial.preset
            and trial.settings.logs == given.logs
            and trial.settings.budget.events >= given.budget.events
        ]
        best = max(own, key=lambda t: (t.out.evidence(), -t.settings.budget.events))
        alike = [t for t in own if t.settings.budget.events == best.settings.budget.events]
        smallest = min(alike, key=lambda trial: trial.out.bytes)
        # References cost the reader something, so they have to save a good part.
        is_worth_it = smallest.out.bytes < alike[0].out.bytes * 2 // 3
        return smallest if is_worth_it and smallest.out.evidence() >= best.out.evidence() else best


def _let_out(trial: Trial, replay: Replay, items: list[Item]) -> None:
    for rendered in replay.render(items):
        trial.outcomes[rendered.signal].out.bytes += len(rendered.request)
    for signal in trial.signals:
        trial.outcomes[signal].count(items)
