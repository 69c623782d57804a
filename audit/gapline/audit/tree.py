"""Parent links: orphans, spans left open, and cycles."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

from gapline.audit.model import Event, Run

# Span id -> parent id, in the order in which the spans first arrived.
Parents = dict[str, str | None]


@dataclass(slots=True)
class Links:
    """What one run holds of one trace."""

    parents: Parents = field(default_factory=dict)
    remote: set[str] = field(default_factory=set)
    started: list[str] = field(default_factory=list)
    ended: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Structure:
    orphans: list[str] = field(default_factory=list)
    unclosed: list[str] = field(default_factory=list)
    remote_parents: list[dict[str, str]] = field(default_factory=list)
    cycles: list[list[str]] = field(default_factory=list)


def check_structure(runs: Sequence[Run]) -> list[Structure]:
    """One result for each run. A trace may be shared by runs, so a parent can be in another."""
    structures = [Structure() for _ in runs]
    traces: dict[str | Run, list[tuple[Links, Structure]]] = defaultdict(list)
    for run, structure in zip(runs, structures, strict=True):
        for trace_id, links in links_by_trace(run).items():
            traces[trace_id or run].append((links, structure))
    for parts in traces.values():
        _check_trace(parts)
    for structure in structures:
        structure.orphans.sort()
        structure.unclosed.sort()
        structure.cycles.sort()
    return structures


def _check_trace(parts: Sequence[tuple[Links, Structure]]) -> None:
    parents = parts[0][0].parents
    if len(parts) > 1:
        parents = {key: value for links, _ in parts for key, value in links.parents.items()}
    cycles = {cycle[0]: cycle for cycle in find_cycles(parents)}
    absent = set(parents.values()).difference(parents) - {None}
    for links, structure in parts:
        structure.unclosed.extend(set(links.started).difference(links.ended))
        if not cycles and not absent:
            continue
        for span_id, parent_id in links.parents.items():
            if parent_id is None:
                continue
            if parent_id not in absent:
                if span_id in cycles:
                    structure.cycles.append(sorted(cycles.pop(span_id)))
            elif span_id in links.remote:
                structure.remote_parents.append({"span_id": span_id, "parent_span_id": parent_id})
            else:
                structure.orphans.append(span_id)


def links_by_trace(run: Run) -> dict[str | None, Links]:
    traces: dict[str | None, Links] = defaultdict(Links)
    for span in run.spans:
        links = traces[span.trace_id]
        if links.parents.get(span.span_id) is None:
            links.parents[span.span_id] = span.parent_id
        if span.parent_is_remote:
            links.remote.add(span.span_id)
    for trace_id, events in groupby(run.events, attrgetter("trace_id")):
        _add_events(traces[trace_id], events)
    return traces


def _add_events(links: Links, events: Iterable[Event]) -> None:
    parents = links.parents
    for event in events:
        span_id, kind = event.span_id, event.event
        if parents.get(span_id) is None:
            parents[span_id] = event.parent_span_id or None
        if kind == "span_start":
            links.started.append(span_id)
        elif kind == "span_end":
            links.ended.append(span_id)
        if event.parent_is_remote:
            links.remote.add(span_id)


def find_cycles(parents: Parents) -> list[list[str]]:
    cycles = []
    reached_from: dict[str, str] = {}
    # Only a span that is a parent can be in a cycle, and most are not.
    for start in filter(None, set(parents.values())):
        path = []
        span_id: str | None = start
        while span_id in parents and span_id not in reached_from:
            reached_from[span_id] = start
            path.append(span_id)
            span_id = parents[span_id]
        if path and span_id is not None and reached_from.get(span_id) == start:
            cycles.append(path[path.index(span_id) :])
    return cycles


def roots_and_depths(parents: Parents) -> dict[str, tuple[str, int]]:
    """Each span's root and depth. An orphan is a root, and so is every span in a cycle."""
    places = {span_id: (span_id, 0) for cycle in find_cycles(parents) for span_id in cycle}
    for span_id in parents:
        path = []
        while span_id not in places:
            parent_id = parents[span_id]
            if parent_id in parents:
                path.append(span_id)
                span_id = parent_id
            else:
                places[span_id] = (span_id, 0)
        root, depth = places[span_id]
        for steps, descendant in enumerate(reversed(path), 1):
            places[descendant] = (root, depth + steps)
    return places
