"""What a run lacks and why, most telling first: the part of the page that everyone reads."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gapline.audit.coverage.answers import Status, counted, listed
from gapline.audit.coverage.assess import RunCoverage
from gapline.audit.coverage.content import CONTENT_WORDS, Content
from gapline.audit.coverage.delivery import Outcome
from gapline.audit.coverage.protocol import Cell
from gapline.audit.html.gaps import summarise

_IDS_SHOWN = 3
_CONTENT_ADVICE = {
    Content.CUT_BY_BYTE_LIMIT: "The run passed its byte budget, so long values were shortened.",
    Content.SHORTENED: "The text was already cut short when it left the application.",
    Content.CUT_BY_ATTRIBUTE_LIMIT: "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in the application.",
    Content.CUT_BY_EVENT_LIMIT: "Raise OTEL_SPAN_EVENT_COUNT_LIMIT in the application.",
    Content.OMITTED: "The turns are here, without some of their messages.",
    Content.NEVER_ARRIVED: "The step that holds them had not ended when the trace stopped.",
    Content.NEVER_RECORDED: "Content capture is off, or writes to log records not given here.",
}


class Missing(NamedTuple):
    what: str
    why: str
    tone: str  # omitted (on purpose, and receipted), lost, or unknown


def what_is_missing(coverage: RunCoverage, row: Mapping[str, Any]) -> list[Missing]:
    return [
        *_events(coverage),
        *_structure(coverage, row),
        *_facts(coverage),
        *_calls(coverage, len(row["dangling_tool_calls"])),
        *_content(coverage),
        *_dropped_by_sdk(row["gaps"]["sdk_dropped_events"]),
    ]


def _events(coverage: RunCoverage) -> Iterator[Missing]:
    readback = coverage.answers["readback"]
    if readback.status is Status.PARTIAL:
        yield Missing("Part of the source could not be read", readback.reason, "lost")
    for gap in summarise(coverage.run):
        if gap.deliberate:
            why = "The run went over its limit, so these were counted and not kept."
            yield Missing(gap.what, f"{why} {gap.included}", "omitted")
        else:
            yield Missing(gap.what, gap.included, "lost")
    if holes := sum(hole["spans"] for hole in coverage.losses.holes):
        why = "gapline numbered them and sent them on, but they are not here."
        yield Missing(f"{counted(holes, 'span')} lost after gapline", why, "lost")


def _structure(coverage: RunCoverage, row: Mapping[str, Any]) -> Iterator[Missing]:
    if coverage.losses.top_span_absent:
        why = "Its top span never arrived: the agent was killed, or is still running."
        yield Missing("The end of the run is missing", why, "lost")
    elif orphans := row["orphan_spans"]:
        why = "Each names a parent that is not in the trace."
        yield Missing(f"{counted(len(orphans), 'span')} without a parent", why, "lost")
    if unclosed := row["unclosed_spans"]:
        why = "The log has a start for each, and no end."
        yield Missing(f"{counted(len(unclosed), 'span')} never closed", why, "lost")


def _facts(coverage: RunCoverage) -> Iterator[Missing]:
    for outcome, what, why, tone in (
        (Outcome.CONFLICT, "in conflict", "The trace and the owner disagree on {}.", "lost"),
        (
            Outcome.OWNER_ONLY,
            "not in the trace",
            "The owning system's records confirm {}.",
            "omitted",
        ),
    ):
        if findings := [each for each in coverage.findings if each.outcome is outcome]:
            kinds = Counter(finding.kind for finding in findings)
            ids = [finding.id for finding in findings[:_IDS_SHOWN]]
            if len(findings) > _IDS_SHOWN:
                ids.append(f"{len(findings) - _IDS_SHOWN:,} more")
            subject = listed(counted(count, kind) for kind, count in kinds.items())
            yield Missing(f"{subject} {what}", why.format(listed(ids)), tone)


def _calls(coverage: RunCoverage, dangling: int) -> Iterator[Missing]:
    for stage, cells in coverage.answers["tool_protocol"].details["stages"].items():
        if count := max(cells.get(Cell.MISSING, 0), dangling if stage == "result" else 0):
            why = "The run records this stage, and no receipt explains its absence."
            yield Missing(f"{counted(count, 'tool call')} without a {stage}", why, "lost")


def _content(coverage: RunCoverage) -> Iterator[Missing]:
    details = coverage.answers["model_content"].details
    for state, advice in _CONTENT_ADVICE.items():
        sides = [
            counted(count, noun)
            for side, noun in (("input", "prompt"), ("output", "model output"))
            if (count := details[side].get(state))
        ]
        if sides:
            yield Missing(f"{listed(sides)} {CONTENT_WORDS[state]}", advice, tone_of(state))


def _dropped_by_sdk(dropped: int | None) -> Iterator[Missing]:
    if dropped:
        why = "It keeps a limited number for each span, and does not say what the others were."
        yield Missing(f"{counted(dropped, 'span event')} dropped by the SDK", why, "lost")


def tone_of(state: str) -> str:
    """The colour of a content state or of a cell of the grid."""
    if state in (Content.RETAINED, Cell.EVIDENCED):
        return "kept"
    if state in (Content.OMITTED, Content.CUT_BY_BYTE_LIMIT):
        return "omitted"
    return "unknown" if state in (Content.NEVER_RECORDED, Cell.UNKNOWN) else "lost"
