"""The budget's promises, checked from what went in and what came out. It shares no rule's code."""

import random
from collections import Counter, defaultdict

from tests.support.traces import (
    CHUNK,
    FRAGMENT,
    attributes_of,
    count_events,
    is_receipt,
    is_stand_in,
    ordinals,
    receipts,
    span,
)


def random_run(seed, trace=1, most=700, plain=False):
    """A tree of random shape and weight, in one of the orders in which spans really arrive."""
    dice = random.Random(seed)
    count = dice.randint(1, most)
    pick_parent = dice.choice(
        [
            lambda number: 1,
            lambda number: dice.randint(1, number - 1),
            lambda number: max(1, number - dice.randint(1, 3)),
            lambda number: max(1, number // 4),
            lambda number: max(1, number - number % 5) if number % 5 else 1,
        ]
    )
    fragments, errors, wide, kept = (dice.choice([0, 0, 0.02, 0.3, 0.8]) for _ in range(4))
    if plain:
        fragments, wide, kept = (share / 40 for share in (fragments, wide, kept))
    names = dice.choice([[CHUNK], ["note"], [CHUNK, CHUNK, "note"], [CHUNK] * 9 + ["exception"]])
    spans = []
    for number in range(1, count + 1):
        attributes = dict(FRAGMENT) if dice.random() < fragments else {}
        if dice.random() < kept / 8:
            attributes["gap.kind"] = "artifact"
        attributes["text"] = "é" * dice.choice([0, 0, 10, 400])
        events = dice.choices(names, k=dice.choice([1, 3, 8, 40])) if dice.random() < wide else ()
        parent = pick_parent(number) if number > 1 else None
        failed = dice.random() < errors or ("gap.kind" in attributes and "exception" in events)
        spans.append(
            span(number, parent, trace=trace, events=events, attributes=attributes, error=failed)
        )
    match dice.choice(["parents first", "children first", "children first", "shuffled", "killed"]):
        case "children first":
            spans.reverse()
        case "shuffled":
            dice.shuffle(spans)
        case "killed":
            spans = spans[:0:-1] or spans
    return spans


def is_fragment(each):
    return attributes_of(each).get("gap.kind") == "fragment" and each.status.code != 2


def categories(spans):
    counts = Counter()
    for each in spans:
        counts[is_fragment(each)] += 1
        counts.update(event.name.decode() == CHUNK for event in each.events)
    return counts[True], counts[False]


def by_trace(spans):
    traces = defaultdict(list)
    for each in spans:
        traces[each.trace_id].append(each)
    return traces


def total(notes, field):
    return sum(note.get(field, 0) for note in notes)


def assert_accounted(sent, left):
    """Promises 1 to 3, for the spans of one run."""
    kept = [each for each in left if not is_receipt(each) and not is_stand_in(each)]
    notes, originals = receipts(left), {each.span_id: each for each in sent}

    went = categories(kept)
    said = total(notes, "omittedFragmentEvents"), total(notes, "omittedOtherEvents")
    assert categories(sent) == (went[0] + said[0], went[1] + said[1])
    for each in kept:
        lost = len(originals[each.span_id].events) - len(each.events)
        assert each.dropped_events_count == lost
    for note in notes:
        named = sum(note["omittedNames"].values()) + note["omittedNamesRemainder"]
        assert named == note["omittedEvents"]
    assert [note["sequence"] for note in notes] == list(range(1, len(notes) + 1))

    ids = {each.span_id for each in left}
    assert len(ids) == len(left)
    for each in left:
        if is_receipt(each) or each.parent_span_id in originals:
            assert each.parent_span_id in ids
        if not is_receipt(each):
            assert each.parent_span_id == originals[each.span_id].parent_span_id

    place = {each.span_id: at for at, each in enumerate(sent)}
    places = [place[each.span_id] for each in kept]
    assert places == sorted(places)
    assert ordinals(left) == list(range(1, len(left) + 1))


def assert_within(sent, left, events, fragments, reserve):
    """Promises 4 and 6."""
    notes, spans = receipts(left), [each for each in left if not is_receipt(each)]
    parents = {each.parent_span_id for each in spans} & {each.span_id for each in spans}
    ancestors, renewals = total(notes, "ancestorsOverBudget"), total(notes, "reserveRenewals")
    assert count_events(spans) <= events - 1 + ancestors + renewals * reserve
    assert ancestors <= len(parents)
    came_fragments = categories(sent)[0]
    assert came_fragments - total(notes, "omittedFragmentEvents") <= fragments + ancestors

    if count_events(sent) < events and came_fragments <= fragments:
        assert not notes
        assert count_events(left) == count_events(sent)
    elif came_fragments <= fragments:
        assert count_events(left) >= events - reserve
