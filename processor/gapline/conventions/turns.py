"""What one model turn is, when several spans may record it.

A model span directly around others only wraps them: it is a second instrumentation of one turn,
or a sum of several. Model spans of different scopes that name the same response, or propose the
same call first, are one turn seen side by side. Every other model span is a turn.

No sum depends on the order of the spans, which the budget and the audit meet in different orders.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from gapline.hashtable import ABSENT, HashTable

UNKNOWN: Final = -1

_CHILDREN: Final = 1
_SPAN: Final = 2


@final
@mypyc_attr(acyclic=True)
class ModelSpan:
    """A span that records a turn, or other tokens that cost money. Ids are any distinct numbers."""

    def __init__(self, id: i64, parent: i64, scope: i64, is_turn: bool) -> None:
        self.id = id
        self.parent = parent
        self.scope = scope
        self.is_turn = is_turn
        # Fingerprints of the ids of its response and of the first call in it; 0 if it has none.
        self.response: i64 = 0
        self.first_call: i64 = 0
        self.model = b""
        self.provider = b""
        self.input_tokens: i64 = UNKNOWN
        self.output_tokens: i64 = UNKNOWN
        self.cache_read_tokens: i64 = UNKNOWN
        self.cache_write_tokens: i64 = UNKNOWN
        self.reasoning_tokens: i64 = UNKNOWN
        self.turn: i64 = ABSENT  # set by `one_for_each_turn`

    def has_tokens(self) -> bool:
        return self.input_tokens != UNKNOWN or self.output_tokens != UNKNOWN

    def is_embedding(self) -> bool:
        """The others that are no turns hold a turn's usage, and so have an output."""
        return not self.is_turn and self.output_tokens == UNKNOWN


def one_for_each_turn(spans: list[ModelSpan]) -> list[ModelSpan]:
    """The span that speaks for each turn: the innermost that has its tokens, or the fuller twin.

    Spans that are no turns follow, merged by the same rules, so the result holds each token once.
    Each span's `turn` becomes its place in the result, or ABSENT if it wraps several turns.
    """
    turns = [span for span in spans if span.is_turn]
    speakers = _speakers(turns)
    if len(turns) < len(spans):
        others = [span for span in spans if not span.is_turn]
        first: i64 = len(speakers)
        speakers += _speakers(others)
        for span in others:
            span.turn += i64(0) if span.turn == ABSENT else first
    return speakers


def _speakers(spans: list[ModelSpan]) -> list[ModelSpan]:
    family = HashTable(3)
    for span in spans:
        if span.parent != span.id:
            family.increase(family.find_or_add(span.parent), _CHILDREN, 1)
    innermost: list[ModelSpan] = []
    wrappers: list[ModelSpan] = []
    has_two_scopes = False
    for span in spans:
        row = family.find(span.id)
        if row == ABSENT:
            span.turn = len(innermost)
            innermost.append(span)
            has_two_scopes |= span.scope != innermost[0].scope
        else:
            span.turn = ABSENT
            wrappers.append(span)
            family.put(row, _SPAN, len(wrappers))
    speakers = [_climb(span, wrappers, family) for span in innermost] if wrappers else innermost
    if not has_two_scopes:
        return speakers
    return _merge_twins(spans, speakers, [span.scope for span in innermost])


def _climb(span: ModelSpan, wrappers: list[ModelSpan], family: HashTable) -> ModelSpan:
    """Give its turn to the spans that wrap it alone. Returns the first of them all with tokens."""
    speaker = span
    while True:
        row = family.find(span.parent)
        if row == ABSENT or family.get(row, _CHILDREN) > 1 or not family.get(row, _SPAN):
            return speaker
        wrapper = wrappers[family.get(row, _SPAN) - 1]
        if wrapper.turn != ABSENT:  # parents in a cycle
            return speaker
        wrapper.turn, span = span.turn, wrapper
        speaker = span if span.has_tokens() and not speaker.has_tokens() else speaker


def _merge_twins(
    spans: list[ModelSpan], speakers: list[ModelSpan], scopes: list[int]
) -> list[ModelSpan]:
    earlier = list(range(len(speakers)))  # for each turn, an earlier twin or else itself
    for twins in _twins(spans, speakers, scopes):
        firsts = [_first_twin(turn, earlier) for turn in twins]
        first = min(firsts)
        for turn in firsts:
            earlier[turn] = first
    merged: list[ModelSpan] = []
    places: list[int] = []
    for turn, speaker in enumerate(speakers):
        places.append(len(merged) if earlier[turn] == turn else places[earlier[turn]])
        if earlier[turn] == turn:
            merged.append(speaker)
        elif _fullness(speaker) > _fullness(merged[places[turn]]):
            merged[places[turn]] = speaker
    for span in spans:
        span.turn = ABSENT if span.turn == ABSENT else places[span.turn]
    return merged


def _twins(spans: list[ModelSpan], speakers: list[ModelSpan], scopes: list[int]) -> list[set[int]]:
    """The sets of turns that an id proves to be one."""
    holders: dict[int, set[int]] = {}
    for span in spans:
        for name in (span.response, span.first_call):
            if name and span.turn != ABSENT:
                holders.setdefault(name, set()).add(span.turn)
    proven: list[set[int]] = []
    for turns in holders.values():
        if _are_twins(turns, scopes):
            proven.append(turns)
        elif len(turns) > 1:
            # Some providers number calls afresh in each turn. Then the tokens must agree too.
            alike: dict[tuple[int, int], set[int]] = {}
            for turn in turns:
                tokens = speakers[turn].input_tokens, speakers[turn].output_tokens
                alike.setdefault(tokens, set()).add(turn)
            proven += [some for some in alike.values() if _are_twins(some, scopes)]
    return proven


def _are_twins(turns: set[int], scopes: list[int]) -> bool:
    return len(turns) > 1 and len({scopes[turn] for turn in turns}) == len(turns)


def _first_twin(turn: int, earlier: list[int]) -> int:
    while earlier[turn] != turn:
        earlier[turn] = earlier[earlier[turn]]  # shortens the way for the next search
        turn = earlier[turn]
    return turn


def _fullness(span: ModelSpan) -> list[int]:
    """Twins differ where one leaves out cached or reasoning tokens."""
    parts = span.cache_read_tokens + span.cache_write_tokens + span.reasoning_tokens
    return [span.input_tokens, span.output_tokens, parts]
