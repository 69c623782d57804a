"""The strips of the page: a run's events, its turns and its calls, from left to right."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate, groupby
from typing import NamedTuple, TypeVar

from gapline.audit.coverage.assess import RunCoverage
from gapline.audit.coverage.calls import Call
from gapline.audit.coverage.content import CONTENT_WORDS, Content
from gapline.audit.coverage.protocol import Cell
from gapline.audit.html.gaps import Gap, drawn_spans
from gapline.audit.html.missing import tone_of
from gapline.conventions.table import STAGES

CallRow = tuple[Call, dict[str, Cell]]
State = TypeVar("State", bound=str)

CELL_WORDS = {
    Cell.EVIDENCED: "evidenced",
    Cell.OMITTED: "omitted by the budget",
    Cell.MISSING: "missing",
    Cell.UNKNOWN: "unknown",
}
_MOST_SEPARATE_CELLS = 160
_FEWEST_CELLS = 24  # so that three calls are three cells, and not three bars
_NARROWEST_SHARE = 0.02
_NARROWEST_PERCENT = 0.4


class Block(NamedTuple):
    left: float  # per cent
    width: float
    tone: str
    label: str


class Lane(NamedTuple):
    name: str
    blocks: list[Block]
    summary: str


def event_strip(coverage: RunCoverage, gaps: list[Gap]) -> list[Block]:
    """Kept and lost events to scale, each loss at the place where it began."""
    sizes = [1 + span.event_count for span in drawn_spans(coverage.run)]
    before = [0, *accumulate(sizes or [1] * len(coverage.run.events))]
    parts: list[tuple[float, str, str]] = []
    position = 0
    for gap in [*gaps, None]:
        until = min(gap.after, len(before) - 1) if gap else len(before) - 1
        if kept := before[until] - before[position]:
            parts.append((kept, "kept", f"{kept:,} kept"))
        if gap:
            tone, word = ("omitted", "omitted") if gap.deliberate else ("lost", "lost")
            parts.append((gap.size or 0, tone, f"{gap.size:,} {word}" if gap.size else word))
        position = until
    narrowest = max(sum(size for size, _, _ in parts), 1) * _NARROWEST_SHARE
    return _blocks([(max(size, narrowest), tone, label) for size, tone, label in parts])


def turn_lanes(coverage: RunCoverage) -> list[Lane]:
    turns = coverage.seen.turns
    last_whole = coverage.losses.whole_until or 0
    gap_at = sum((turn.span.ordinal or 0) <= last_whole for turn in turns)
    gap_at = max(gap_at, len(coverage.seen.unbroken_turns))  # the first loss may be a fragment
    omitted = [(Content.OMITTED, coverage.losses.omitted_model_turns or 0)]
    lanes = []
    for name, sides in (
        ("input", [(turn.input.state, 1) for turn in turns]),
        ("output", [(turn.output.state, 1) for turn in turns]),
    ):
        lanes.append(_lane(name, [*sides[:gap_at], *omitted, *sides[gap_at:]], CONTENT_WORDS))
    return lanes


def calls_in_order(coverage: RunCoverage) -> list[Call]:
    """By arrival, with the calls that only a receipt names where the budget ran out."""
    ordinals = {span.span_id: span.ordinal for span in coverage.run.spans if span.ordinal}
    in_the_gap = (coverage.losses.whole_until or 0) + 0.5

    def place(call: Call) -> float:
        if call.turn:
            return coverage.seen.turns[call.turn - 1].span.ordinal or in_the_gap
        return ordinals.get(call.span_id or "", in_the_gap)

    return sorted(coverage.grid.calls, key=place) if ordinals else coverage.grid.calls


def call_lanes(rows: list[CallRow], recorded: list[str]) -> Iterator[Lane]:
    for stage in STAGES:
        cells = [(cells[stage], 1) for _, cells in rows]
        lane = _lane(stage, cells, CELL_WORDS)
        if stage not in recorded and all(cell is Cell.UNKNOWN for cell, _ in cells):
            lane = lane._replace(summary="unknown: not recorded here")
        yield lane


def _lane(name: str, cells: list[tuple[State, int]], words: Mapping[State, str]) -> Lane:
    counts: Counter[State] = Counter()
    cells = [(state, count) for state, count in cells if count]
    for state, count in cells:
        counts[state] += count
    stretches = []
    for state, same in groupby(cells, key=lambda cell: cell[0]):
        size = sum(count for _, count in same)
        # What was observed is drawn cell by cell, and what was not as one stretch.
        separate = counts.total() <= _MOST_SEPARATE_CELLS and tone_of(state) in ("kept", "lost")
        stretches += [(state, 1)] * size if separate else [(state, size)]
    blocks = _blocks([(n, tone_of(state), words[state]) for state, n in stretches], _FEWEST_CELLS)
    # One lost call among thousands must still show, so it is widened and drawn on top.
    blocks = [block._replace(width=max(block.width, _NARROWEST_PERCENT)) for block in blocks]
    blocks.sort(key=lambda block: (block.tone != "kept", block.tone == "lost"))
    summary = ", ".join(f"{count:,} {words[state]}" for state, count in counts.items())
    return Lane(name, blocks, summary)


def _blocks(parts: list[tuple[float, str, str]], smallest_total: int = 1) -> list[Block]:
    scale = 100 / max(sum(size for size, _, _ in parts), smallest_total)
    lefts = accumulate((size for size, _, _ in parts), initial=0.0)
    return [
        Block(round(left * scale, 3), round(size * scale, 3), tone, label)
        for left, (size, tone, label) in zip(lefts, parts, strict=False)
        if size > 0
    ]
