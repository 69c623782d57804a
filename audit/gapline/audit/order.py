"""Whether a run's timestamps agree with its arrival order, and if not, in what way."""

import operator
import statistics
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from gapline.audit.inversions import Indices, count_inversions, time_ranks
from gapline.audit.model import Attributes, Format, Run
from gapline.audit.times import NANOS_PER_SECOND, Timeline, UnknownTimeError, timeline

# One host or span is blamed when it causes this share of the inversions, all in one direction.
_CONCENTRATED_SHARE = 2 / 3
_FEWEST_WITH_A_SHAPE = 5
_OFFSET_SAMPLES = 1000
_HOST_KEYS = ("host.name", "host.id", "k8s.node.name", "service.instance.id", "service.name")

# What to group a series by, under the name that the report gives it. Evaluated only if needed.
_Groupings = dict[str, Iterable[Hashable]]


@dataclass(frozen=True, slots=True)
class Order:
    pairs: int = 0
    inversions: int | None = 0
    unknown_because: str | None = None
    shape: dict[str, Any] | None = None

    @property
    def ratio(self) -> float | None:
        return None if self.inversions is None else self.inversions / max(self.pairs, 1)


def combine(orders: Sequence[Order]) -> Order:
    """The sum of separate series, with the shape of the one that has most inversions."""
    pairs = sum(order.pairs for order in orders)
    for order in orders:
        if order.inversions is None:
            return Order(pairs, None, order.unknown_because)
    worst = max(orders, key=lambda order: order.inversions or 0, default=Order())
    return Order(pairs, sum(order.inversions or 0 for order in orders), shape=worst.shape)


def check_order(run: Run, budgets: int) -> Order:
    return combine([_span_order(run, budgets), _event_order(run)])


def _span_order(run: Run, budgets: int) -> Order:
    spans = [span for span in run.spans if span.receipt is None and not span.stand_in]
    if budgets > 1:
        return Order(0, None, "several budgets numbered this run, so it has no one arrival order")
    if any(source.format is Format.JAEGER for source in run.sources):
        numbered = [span for span in spans if span.ordinal is not None]
        if spans and not numbered:
            return Order(0, None, "Jaeger does not keep arrival order, and no span has an ordinal")
        spans = numbered
    groupings: _Groupings = {
        "host": (_host(span.resource) for span in spans),
        "span_id": (span.span_id for span in spans),
    }
    return _measure([span.end for span in spans], groupings, in_nanos=True)


def _event_order(run: Run) -> Order:
    groupings: _Groupings = {
        "host": map(operator.attrgetter("host"), run.events),
        "span_id": map(operator.attrgetter("span_id"), run.events),
    }
    return _measure([event.ts for event in run.events], groupings, in_nanos=False)


def _host(resource: Attributes) -> str | None:
    return next((str(resource[key]) for key in _HOST_KEYS if key in resource), None)


def _measure(stamps: Sequence[Any], groupings: _Groupings, *, in_nanos: bool) -> Order:
    pairs = len(stamps) * (len(stamps) - 1) // 2
    try:
        line = timeline(stamps)
    except UnknownTimeError as error:
        return Order(pairs, None, str(error))
    if all(map(operator.le, line.times, islice(line.times, 1, None))):
        return Order(pairs)
    if in_nanos:
        line = Timeline(line.times, 1)
    ranks = time_ranks(line.times)
    inversions = count_inversions(ranks)
    if inversions < _FEWEST_WITH_A_SHAPE:
        return Order(pairs, inversions, shape={"kind": "too_few"})
    shape = next(_concentrations(line, ranks, inversions, groupings), {"kind": "spread"})
    return Order(pairs, inversions, shape=shape)


def _concentrations(
    line: Timeline, ranks: Indices, inversions: int, groupings: _Groupings
) -> Iterator[dict[str, Any]]:
    """Groups whose clock seems off.

    An item's rank less its arrival is how many items it runs ahead of, less how many it lags.
    Summed over a group, the pairs inside it cancel, and so does buffering, which puts a group now
    ahead and now behind. What a wrong clock causes adds up.
    """
    lead = ranks - np.arange(len(ranks))
    for field, keys in groupings.items():
        codes: dict[Hashable, int] = {}
        groups = np.array([codes.setdefault(key, len(codes)) for key in keys])
        net = np.abs(np.bincount(groups, weights=lead))
        # Of two hosts each is off against the other. The one that wrote less takes the blame.
        suspects = np.flatnonzero(net == net.max())
        group = suspects[np.argmin(np.bincount(groups)[suspects])]
        share = float(net[group]) / inversions
        if share >= _CONCENTRATED_SHARE:
            yield {
                "kind": "concentrated",
                field: next(islice(codes, int(group), None)),
                "share": round(share, 2),
                "offset_seconds": _offset_seconds(line, groups == group),
            }


def _offset_seconds(line: Timeline, in_group: Any) -> float:
    """How far the group's times typically lie from those of their neighbours in arrival."""
    members, others = np.flatnonzero(in_group), np.flatnonzero(~in_group)
    members = members[:: len(members) // _OFFSET_SAMPLES + 1]
    following = np.searchsorted(others, members)
    before, after = others.take(following - 1, mode="clip"), others.take(following, mode="clip")
    times = line.times
    offset = statistics.median(
        float(2 * times[member] - times[left] - times[right]) / 2
        for member, left, right in np.column_stack([members, before, after]).tolist()
    )
    return float(f"{offset * line.nanos_per_unit / NANOS_PER_SECOND:.3g}")
