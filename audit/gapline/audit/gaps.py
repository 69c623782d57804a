"""What is known to be missing from a run: receipts, dropped counts, and holes in the ordinals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gapline.audit.model import Format, Run, Source, Span
from gapline.budget.receipt import Reason

Receipt = dict[str, Any]

_COUNTS = (
    "omittedEvents",
    "omittedFragmentEvents",
    "omittedOtherEvents",
    "omittedErrors",
    "omittedModelTurns",
    "omittedInputTokens",
    "omittedOutputTokens",
    "upstreamDroppedEvents",
    "ancestorsOverBudget",
    "reserveRenewals",
    "unresolvedParents",
)
_BYTE_COUNTS = ("cutValues", "cutBytes")
# These lose spans that already have their ordinals.
_DELIVERY_FAILURES = tuple(reason.value for reason in Reason if reason.is_failure)


def total(counts: Iterable[Any]) -> int | None:
    """A sum that is unknown as soon as one of its terms is."""
    result = 0
    for count in counts:
        if type(count) is not int or count < 0:
            return None
        result += count
    return result


def sum_receipts(receipts: Iterable[Receipt]) -> dict[str, dict[str, int | None]]:
    by_reason: dict[str, list[Receipt]] = defaultdict(list)
    for receipt in receipts:
        by_reason[str(receipt.get("reason") or "unknown")].append(receipt)
    return {
        reason: {"receipts": len(group)}
        | {
            key: total(receipt.get(key) for receipt in group)
            for key in (_COUNTS + _BYTE_COUNTS if reason == Reason.BYTE_LIMIT else _COUNTS)
        }
        for reason, group in sorted(by_reason.items())
    }


def may_cover_a_result(receipt: Receipt) -> bool:
    """A tool's result is never a fragment."""
    return 0 not in (receipt.get("omittedEvents"), receipt.get("omittedOtherEvents"))


def sources_in_doubt(runs: Iterable[Run]) -> set[Source]:
    """A receipt that names no run may belong to any run of its source."""
    return {
        source
        for run in runs
        if run.anonymous and any(map(may_cover_a_result, run.receipts))
        for source in run.sources
    }


@dataclass(frozen=True, slots=True)
class Ordinals:
    budgets: int  # how many times the run was numbered from 1
    holes: list[dict[str, Any]]
    not_queried: list[dict[str, Any]]


def check_ordinals(run: Run) -> Ordinals:
    """Resends are gone by now, so spans that share an ordinal got it from different budgets.

    Each budget numbers from 1, so no ordinal can be used less often than a higher one.
    """
    uses = Counter(span.ordinal for span in run.spans if span.ordinal is not None)
    resent = Counter(run.resent)
    used = sorted(uses, reverse=True)
    holes: list[dict[str, Any]] = []
    budgets = 0
    for ordinal, next_lower in zip(used, [*used[1:], 0], strict=False):
        # A replayed span can get the same ordinal from two budgets, and then looks like a resend.
        if (lacking := budgets - uses[ordinal] - resent[ordinal]) > 0:
            holes.append({"first": ordinal, "last": ordinal, "spans": lacking})
        budgets = max(budgets, uses[ordinal])
        if skipped := ordinal - next_lower - 1:
            holes.append({"first": next_lower + 1, "last": ordinal - 1, "spans": skipped * budgets})
    holes.reverse()
    if _may_go_on_in_other_traces(run):
        return Ordinals(budgets, [], holes)
    reasons = [r for r in _DELIVERY_FAILURES if any(e.get("reason") == r for e in run.receipts)]
    return Ordinals(budgets, [hole | {"may_be_explained_by": reasons} for hole in holes], [])


def _may_go_on_in_other_traces(run: Run) -> bool:
    """Jaeger answers by trace, so a run of several traces may have been asked for in part."""
    return any(source.format is Format.JAEGER for source in run.sources) and any(
        span.trace_id != run.id for span in run.spans
    )


def sdk_dropped_events(run: Run, ordinals: Ordinals) -> int | None:
    """The events lost before gapline. A span's own count also includes those that it trimmed."""
    trimming = [r for r in run.receipts if r.get("reason") not in _DELIVERY_FAILURES]
    on_spans = total(span.dropped_events for span in run.spans)
    if not run.spans or on_spans is None:
        return None
    if not trimming:
        # Through gapline, the receipt that tells the two apart may be lost or yet to come.
        in_doubt = ordinals.holes or (ordinals.budgets and not any(map(_is_top, run.spans)))
        return None if on_spans and in_doubt else on_spans
    later = _after_last_receipt(run.spans)
    return total(
        [*(r.get("upstreamDroppedEvents") for r in trimming), *(s.dropped_events for s in later)]
    )


def _is_top(span: Span) -> bool:
    return span.parent_id is None or span.parent_is_remote


def _after_last_receipt(spans: Sequence[Span]) -> Sequence[Span]:
    receipts = [place for place, span in enumerate(spans) if span.receipt is not None]
    return spans[receipts[-1] + 1 :] if receipts else ()
