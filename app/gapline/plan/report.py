"""A plan for the terminal, and for scripts."""

import json
from collections.abc import Iterator, Mapping

import msgspec

from gapline.apply.summary import aligned, shown
from gapline.otlp.signals import Signal
from gapline.plan.totals import Totals
from gapline.plan.trials import Plan, Trial

JSON_VERSION = 1
_HEADINGS = ("budget", "events", "spans", "records", "bytes", "", "turns", "calls", "errors")


def as_json(plan: Plan) -> bytes:
    alternatives = [
        {
            "name": _name(trial, plan),
            "preset": trial.preset,
            "settings": _settings(trial),
            "out": _totals(trial.out),
            "runsTouched": trial.touched_runs,
            "runsWithGaps": trial.runs_with_gaps,
        }
        for trial in plan.trials
    ]
    report = {
        "version": JSON_VERSION,
        "runs": len(plan.runs),
        "in": _totals(plan.arrived),
        "alternatives": alternatives,
        "noisiest": [
            {
                "name": each.name,
                "appliesTo": each.applies_to,
                "count": each.total,
                "rule": each.rule,
            }
            for each in plan.noise.noisiest(plan.arrived.events)
        ],
        "recommended": alternatives[plan.trials.index(plan.recommended())],
    }
    return msgspec.json.format(msgspec.json.encode(report))


def as_lines(plan: Plan) -> Iterator[str]:
    arrived = plan.arrived
    counts = [f"{count:,}" for count in (arrived.turns, arrived.calls, arrived.errors)]
    table = [
        (*_HEADINGS, "runs touched", "with gaps"),
        ("(what arrived)", *_volume(arrived), "", *counts, f"{len(plan.runs):,}", ""),
    ]
    for trial in plan.trials:
        out = trial.out
        kept = [
            _share(getattr(out, of), getattr(arrived, of)) for of in ("turns", "calls", "errors")
        ]
        runs = f"{trial.touched_runs:,}", f"{trial.runs_with_gaps:,}"
        table.append(
            (_name(trial, plan), *_volume(out), _share(out.bytes, arrived.bytes), *kept, *runs)
        )
    unused = [] if arrived.log_records else [_HEADINGS.index("records")]
    unused += [] if arrived.spans else [_HEADINGS.index("spans")]
    table = [tuple(cell for at, cell in enumerate(row) if at not in unused) for row in table]
    yield from map(str.rstrip, aligned(table))
    yield "Bytes are uncompressed protobuf. A run with gaps has events omitted or values cut."

    if noisiest := plan.noise.noisiest(arrived.events):
        yield "\nThe commonest names that are no step, error or fragment:"
        yield from aligned(
            [
                (
                    f"  {shown(each.name)}",
                    f"{each.total:,}",
                    each.applies_to,
                    _share(each.total, arrived.events),
                )
                for each in noisiest
            ]
        )

    chosen = plan.recommended()
    is_all = chosen.out.evidence() >= arrived.evidence()
    keeps = "every turn, call and error" if is_all else "the most turns, calls and errors"
    yield f"\n# The smallest of these, from yours up, that keeps {keeps}."
    yield f"budget:\n  events: {chosen.settings.budget.events}"
    if chosen.settings.budget.history == "once":
        yield "  history: once  # unless evaluations or a playground read whole turns"
    if noisiest:
        yield "# Those names that only carry pieces of a stream can be made the first to go."
        yield "# rules:\n#   fragments:"
        for each in noisiest:
            name = json.dumps(each.rule["name"], ensure_ascii=not each.name.isprintable())
            yield f"#     - {{applies_to: {each.applies_to}, name: {name}}}"


def _name(trial: Trial, plan: Plan) -> str:
    if trial.preset:
        return f"--preset {trial.preset}"
    settings = trial.settings
    flags = {"events": settings.budget.events} if plan.arrived.spans else {}
    if trial is not plan.trials[0]:
        is_of_logs = trial.signals == (Signal.LOGS,)
        return _spelled(trial.flags if is_of_logs else {**flags, **trial.flags})
    return f"{_spelled(flags or {'log-fragments': settings.logs.fragments})} (as it is)"


def _spelled(flags: Mapping[str, object]) -> str:
    return " ".join(f"--{flag} {value}" for flag, value in flags.items())


def _settings(trial: Trial) -> dict[str, object]:
    budget, logs = trial.settings.budget, trial.settings.logs.model_dump(exclude_unset=True)
    own = {"budget": {"events": budget.events, "history": budget.history or "whole"}}
    return {**own, "logs": logs} if logs else {**own}


def _totals(totals: Totals) -> dict[str, int]:
    return {
        "events": totals.events,
        "spans": totals.spans,
        "logRecords": totals.log_records,
        "bytes": totals.bytes,
        "turns": totals.turns,
        "calls": totals.calls,
        "errors": totals.errors,
    }


def _volume(totals: Totals) -> tuple[str, ...]:
    return tuple(f"{n:,}" for n in (totals.events, totals.spans, totals.log_records, totals.bytes))


def _share(part: int, whole: int) -> str:
    """Never 100% or 0% by rounding alone."""
    if not whole:
        return "-"
    percent = round(100 * part / whole)
    return f"{min(max(percent, 1), 99) if 0 < part < whole else percent}%"
