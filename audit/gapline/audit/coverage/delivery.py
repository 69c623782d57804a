"""Durable execution and delivery: the trace's facts beside those of the systems that own them.

Facts are joined on identity alone, and an owner's word never becomes part of the trace.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from gapline.audit.coverage.answers import Answer, Status, counted, listed, sentences
from gapline.audit.coverage.calls import Call
from gapline.audit.coverage.losses import Losses
from gapline.audit.coverage.observations import Fact

_HEX_DIGEST = re.compile(r"([\w-]+:)?[0-9a-f]+", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"\d+\.0")
_EITHER = object()


class Outcome(StrEnum):
    CONFLICT = "conflict"
    OWNER_ONLY = "owner_only"
    TRACE_ONLY = "trace_only"
    BOTH = "confirmed_by_both"


OUTCOME_WORDS = {
    Outcome.CONFLICT: "in conflict",
    Outcome.OWNER_ONLY: "confirmed by the owner, not in the trace",
    Outcome.TRACE_ONLY: "in the trace only",
    Outcome.BOTH: "confirmed by both",
}


class Finding(NamedTuple):
    outcome: Outcome
    kind: str
    id: str
    trace: list[Fact]
    owner: list[Fact]
    trace_gap: str | None = None

    def as_json(self) -> dict[str, Any]:
        def versions(facts: list[Fact]) -> list[dict[str, str | None]]:
            return [{"version": fact.version, "digest": fact.digest} for fact in facts]

        return {
            "kind": self.kind,
            "id": self.id,
            "outcome": self.outcome.value,
            "trace": versions(self.trace),
            "owner": versions(self.owner),
            "trace_gap": self.trace_gap,
        }


def compare_facts(
    traced: list[Fact], owned: list[Fact], calls: list[Call], losses: Losses
) -> list[Finding]:
    sides: dict[tuple[str, str], tuple[list[Fact], list[Fact]]] = defaultdict(lambda: ([], []))
    for side, facts in enumerate((traced, owned)):
        for fact in dict.fromkeys(facts):
            sides[fact.kind, _plain(fact.id)][side].append(fact)
    dispatched = {call.id for call in calls if call.outcomes} if owned else set()

    findings: list[Finding] = []
    for (kind, fact_id), (in_trace, with_owner) in sides.items():
        if kind == "action" and not in_trace and fact_id in dispatched:
            in_trace = [Fact(kind, fact_id)]  # the owner knows the action by its call id
        findings += _compare(kind, fact_id, in_trace, with_owner, losses)
    return findings


def _compare(
    kind: str, fact_id: str, traced: list[Fact], owned: list[Fact], losses: Losses
) -> Iterator[Finding]:
    """One id may have several versions. Those that neither side can match are the conflict."""
    traced_agreed, traced_alone = _split_by_agreement(traced, owned)
    owned_agreed, owned_alone = _split_by_agreement(owned, traced)
    if traced_agreed:
        yield Finding(Outcome.BOTH, kind, fact_id, traced_agreed, owned_agreed)
    if traced_alone and owned_alone:
        yield Finding(Outcome.CONFLICT, kind, fact_id, traced_alone, owned_alone)
    elif traced_alone:
        yield Finding(Outcome.TRACE_ONLY, kind, fact_id, traced_alone, [])
    elif owned_alone:
        if kind == "action" and fact_id in losses.omitted_call_ids:
            gap = "a receipt names this call as omitted by the budget"
        else:
            gap = listed(losses.causes or ["the trace reports no loss that would explain it"])
        yield Finding(Outcome.OWNER_ONLY, kind, fact_id, [], owned_alone, gap)


def _split_by_agreement(facts: list[Fact], others: list[Fact]) -> tuple[list[Fact], list[Fact]]:
    """Two facts agree unless both state a version, or both a digest, and it differs."""
    offered = {
        (version, digest)
        for other in others
        for version in (other.version and _plain(other.version), _EITHER)
        for digest in (_comparable(other.digest), _EITHER)
    }
    agreed: list[Fact] = []
    alone: list[Fact] = []
    for fact in facts:
        versions = (_EITHER,) if fact.version is None else (_plain(fact.version), None)
        digests = (_EITHER,) if fact.digest is None else (_comparable(fact.digest), None)
        agrees = any((version, digest) in offered for version in versions for digest in digests)
        (agreed if agrees else alone).append(fact)
    return agreed, alone


def _plain(text: str) -> str:
    """A data frame with one empty cell writes every whole number of that column as `2.0`."""
    return text.removesuffix(".0") if _WHOLE_NUMBER.fullmatch(text) else text


def _comparable(digest: str | None) -> str | None:
    return digest.lower() if digest and _HEX_DIGEST.fullmatch(digest) else digest


def answer_delivery(findings: list[Finding], records_given: bool) -> Answer:
    outcomes = Counter(finding.outcome for finding in findings)
    details = {
        "outcomes": {outcome.value: count for outcome, count in outcomes.items()},
        "facts": [finding.as_json() for finding in findings],
    }
    if not findings:
        owners = "no owner's record names this run" if records_given else "no records were given"
        reason = f"the trace marks no action, publication or artifact, and {owners}"
        return Answer(Status.UNKNOWN, sentences([reason]), details)
    reason = sentences(
        [
            *(f"{counted(outcomes[o], 'fact')} {OUTCOME_WORDS[o]}" for o in Outcome if outcomes[o]),
            None if records_given else "no records were given to confirm them",
        ]
    )
    return Answer(
        Status.EVIDENCED if {*outcomes} == {Outcome.BOTH} else Status.PARTIAL, reason, details
    )
