"""Where in a run's arrival order something was lost."""

from bisect import bisect_right
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from gapline.audit.coverage.answers import counted, listed
from gapline.audit.coverage.losses import BUDGET_REASONS, named_calls, receipted_sum
from gapline.audit.model import Run, Span

_CAUSES = {
    "event_limit": "omitted by the budget",
    "byte_limit": "omitted by the byte budget",
    "export_failed": "that failed to be exported",
    "queue_full": "dropped from a full queue",
}
_INCLUDED = {
    "omittedModelTurns": "model turn",
    "omittedErrors": "error",
    "omittedFragmentEvents": "stream fragment",
}
_NAMES_SHOWN = 4
_MOST_DRAWN = 200


class Gap(NamedTuple):
    after: int  # how many spans, or lines of an event log, had arrived
    size: int | None
    what: str
    included: str
    names: str
    deliberate: bool


def drawn_spans(run: Run) -> list[Span]:
    return [span for span in run.spans if span.receipt is None]


def find_gaps(run: Run, holes: list[dict[str, Any]]) -> list[Gap]:
    spans = drawn_spans(run)
    ordinals = sorted(span.ordinal for span in spans if span.ordinal is not None)
    # Receipts are additive, so those of one place and cause are one gap.
    groups: dict[tuple[int, str], list[dict[str, Any]]] = defaultdict(list)
    for index, receipt in enumerate(run.receipts):
        if receipt.get("omittedEvents") == 0:
            continue
        if ordinals and isinstance(last_out := receipt.get("afterOrdinal"), int):
            after = bisect_right(ordinals, last_out)
        else:
            after = len(spans) or run.receipt_arrivals.get(index, len(run.events))
        groups[after, str(receipt.get("reason"))].append(receipt)
    gaps = [_receipted(after, reason, receipts) for (after, reason), receipts in groups.items()]

    for hole in holes:
        what = f"{counted(hole['spans'], 'span')} lost after gapline"
        included = f"The ordinals have a hole from {hole['first']:,} to {hole['last']:,}."
        after = bisect_right(ordinals, hole["first"] - 1)
        gaps.append(Gap(after, hole["spans"], what, included, "", deliberate=False))
    largest = sorted(gaps, key=lambda gap: -(gap.size or 0))[:_MOST_DRAWN]
    return sorted(largest, key=lambda gap: gap.after)


def summarise(run: Run) -> list[Gap]:
    """One gap for each cause that receipts give."""
    by_reason: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for receipt in run.receipts:
        if receipt.get("omittedEvents") != 0:
            by_reason[str(receipt.get("reason"))].append(receipt)
    return [_receipted(0, reason, receipts) for reason, receipts in by_reason.items()]


def _receipted(after: int, reason: str, receipts: list[dict[str, Any]]) -> Gap:
    size = receipted_sum(receipts, "omittedEvents")
    events = "Events" if size is None else counted(size, "event")
    parts = [
        counted(count, noun)
        for field, noun in _INCLUDED.items()
        if (count := receipted_sum(receipts, field))
    ]
    if call_ids := named_calls(receipts):
        more = any(receipt.get("omittedCallIdsRemainder") for receipt in receipts)
        parts.append(f"parts of {'over ' if more else ''}{counted(len(call_ids), 'tool call')}")
    names: Counter[str] = Counter()
    for receipt in receipts:
        if isinstance(by_name := receipt.get("omittedNames"), dict):
            names.update({name: n for name, n in by_name.items() if isinstance(n, int)})
    if parts:
        included = f"They include {listed(parts)}."
    elif receipted_sum(receipts, "omittedOtherEvents") is None:
        included = "The receipt does not say what kind they were."
    else:
        included = ""
    return Gap(
        after,
        size,
        f"{events} {_CAUSES.get(reason, 'omitted, by a receipt of another observer')}",
        included,
        ", ".join(f"{name} ({count:,})" for name, count in names.most_common(_NAMES_SHOWN)),
        reason in BUDGET_REASONS,
    )
