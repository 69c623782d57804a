"""Putting the five questions to every run. No answer certifies another, and none sums them up."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gapline.audit.calls import Calls
from gapline.audit.coverage.answers import Answer, Status, counted, sentences
from gapline.audit.coverage.calls import join_calls
from gapline.audit.coverage.delivery import Finding, answer_delivery, compare_facts
from gapline.audit.coverage.event_log import LISTED_CALLS, read_event_log
from gapline.audit.coverage.losses import Losses, find_losses
from gapline.audit.coverage.observations import Fact, Observations
from gapline.audit.coverage.observe import Observer
from gapline.audit.coverage.protocol import Grid, answer_protocol
from gapline.audit.coverage.records import Record
from gapline.audit.coverage.totals import Totals, add_up, count_run, totals_as_json
from gapline.audit.coverage.turns import answer_model_content
from gapline.audit.gaps import sources_in_doubt
from gapline.audit.model import Evidence, Format, Run, Source
from gapline.conventions.table import ConventionTable

QUESTIONS = {
    "readback": "Readback",
    "model_content": "Model content",
    "tool_protocol": "Tool protocol",
    "execution_and_delivery": "Execution and delivery",
    "conclusions": "Conclusions",
}
_NOT_ASSESSED = Answer(Status.UNKNOWN, "not assessed by gapline")


@dataclass(frozen=True, slots=True)
class RunCoverage:
    run: Run
    answers: dict[str, Answer]
    totals: Totals
    seen: Observations
    losses: Losses
    grid: Grid
    findings: list[Finding]

    def as_json(self) -> dict[str, Any]:
        return {
            **totals_as_json(self.totals, self.run.receipts),
            "conventions": sorted(self.seen.conventions),
            **{question: answer.as_json() for question, answer in self.answers.items()},
        }


class Coverage:
    """The answers for each run of some evidence. `calls` and `runs` follow its order of runs."""

    def __init__(
        self,
        evidence: Evidence,
        calls: Sequence[Calls],
        table: ConventionTable,
        records: Sequence[Record] | None,
        with_content: bool,
    ) -> None:
        self.with_content = with_content
        self._table = table
        self._records_given = records is not None
        self._owned, self.records_without_run = _share_out(records or (), evidence.runs)
        # Spans of any run may lie in the unread part of any file. An event log holds its own.
        self._damaged = [
            source
            for source in evidence.sources
            if source.format not in (None, Format.EVENT_LOG) and _flaw(source)
        ]
        self._room_for_logged_calls = LISTED_CALLS
        self._doubted = sources_in_doubt(evidence.runs)
        self.runs = list(map(self._assess, evidence.runs, calls))

    def _assess(self, run: Run, pairs: Calls) -> RunCoverage:
        losses = find_losses(run, not self._doubted.isdisjoint(run.sources))
        owned = self._owned.get(run, [])
        observer = Observer(self._table, losses, self.with_content)
        logged = []
        if run.spans or run.logs:
            observer.read_spans(run)
        if run.events:
            room = None if owned or losses.omitted_call_ids else self._room_for_logged_calls
            logged = read_event_log(run, pairs, self._table, observer, room)
            self._room_for_logged_calls = max(self._room_for_logged_calls - len(logged), 0)
        seen = observer.seen
        grid = Grid(join_calls(seen, losses, logged), seen, losses)
        findings = compare_facts(seen.facts, owned, grid.calls, losses)
        answers = {
            "readback": _answer_readback(run, self._damaged if run.spans else []),
            "model_content": answer_model_content(seen, losses, bool(run.logs)),
            "tool_protocol": answer_protocol(grid, seen, losses),
            "execution_and_delivery": answer_delivery(findings, self._records_given),
            "conclusions": _NOT_ASSESSED,
        }
        totals = count_run(seen, grid.calls, losses)
        return RunCoverage(run, answers, totals, seen, losses, grid, findings)

    def as_json(self) -> dict[str, Any]:
        receipts = [receipt for each in self.runs for receipt in each.run.receipts]
        has_spans = any(each.run.spans for each in self.runs)
        return {
            **totals_as_json(add_up(each.totals for each in self.runs), receipts),
            "error_spans": sum(len(c.seen.error_spans) for c in self.runs) if has_spans else None,
            "runs_with_model_turns": sum(bool(each.seen.turns) for each in self.runs),
            "runs_by_answer": {
                question: dict(Counter(each.answers[question].status.value for each in self.runs))
                for question in QUESTIONS
            },
            "records_without_run": [
                {"run_id": run_id, **fact._asdict()} for run_id, fact in self.records_without_run
            ],
        }


def _share_out(
    records: Sequence[Record], runs: list[Run]
) -> tuple[dict[Run, list[Fact]], list[Record]]:
    by_id: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_id[run.id].append(run)
    owned: dict[Run, list[Fact]] = defaultdict(list)
    strays = []
    for record in records:
        # A trace id is hex, in which case means nothing.
        is_trace_id = len(record.run_id) == 32
        named = by_id.get(record.run_id) or (is_trace_id and by_id.get(record.run_id.lower()))
        for run in named or ():
            owned[run].append(record.fact)
        if not named:
            strays.append(record)
    return owned, strays


def _flaw(source: Source) -> str | None:
    if source.shortfall:
        why = source.shortfall_detail or source.shortfall.value.replace("_", " ")
        return f"{source.name} was not read to its end: {why}"
    if source.bad_lines:
        return f"{counted(len(source.bad_lines), 'line')} of {source.name} could not be read"
    return None


def _answer_readback(run: Run, damaged: list[Source]) -> Answer:
    if flaws := [flaw for source in run.sources if (flaw := _flaw(source))]:
        return Answer(Status.PARTIAL, f"{'; '.join(flaws)}.")
    if damaged:
        return Answer(Status.UNKNOWN, f"{_flaw(damaged[0])}. It may hold more of this run.")
    count = len(run.sources)
    read = (
        "the source was read to its end"
        if count == 1
        else f"all {count:,} sources were read to the end"
    )
    return Answer(Status.EVIDENCED, sentences([read]))
