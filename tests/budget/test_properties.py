"""Random trees, orders, batchings and limits against the promises."""

import random

import pytest

from tests.support.promises import (
    assert_accounted,
    assert_within,
    by_trace,
    is_fragment,
    random_run,
    total,
)
from tests.support.traces import (
    Harness,
    attributes_of,
    count_events,
    in_batches,
    is_receipt,
    is_stand_in,
    numbers,
    receipts,
    request,
)

SEEDS = range(120)


def random_limits(dice):
    events = dice.choice([2, 5, 24, 64, 200])
    reserve = dice.choice([0, events // 8, events // 2, events - 1])
    return {
        "events": events,
        "fragments": dice.choice([0, events // 2, events]),
        "reserve": reserve,
    }


def interleave(dice, runs):
    turns = [iter(run) for run in runs]
    order = [turn for turn, run in zip(turns, runs, strict=True) for _ in run]
    dice.shuffle(order)
    return [next(turn) for turn in order]


def drive(harness, dice, spans, pauses=()):
    for batch in in_batches(spans, dice.choice([1, 7, 50, 1000])):
        harness.send(batch)
        if pauses:
            harness.wait(dice.choice(pauses))
    return harness.finish()


@pytest.mark.parametrize("seed", SEEDS)
def test_every_event_is_forwarded_or_receipted_within_the_ceiling(seed):
    dice = random.Random(seed)
    limits = random_limits(dice)
    runs = [random_run(seed * 3 + n, trace=n + 1, most=150) for n in range(dice.randint(1, 3))]
    harness = Harness(budget=limits)
    left = by_trace(drive(harness, dice, interleave(dice, runs), pauses=[0] * 20 + [70, 400]))
    for sent in runs:
        assert_accounted(sent, left[sent[0].trace_id])
        assert_within(sent, left[sent[0].trace_id], **limits)
    assert harness.budget.held_bytes == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_the_first_errors_and_the_last_spans_survive(seed):
    dice = random.Random(seed)
    sent = sorted(random_run(seed, most=400), key=lambda each: not each.parent_span_id)
    left = drive(Harness(budget={"events": 128, "fragments": 64, "reserve": 48}), dice, sent)
    important = [
        each
        for each in sent
        if each.status.code
        or attributes_of(each).get("gap.kind") == "artifact"
        or any(event.name == b"exception" for event in each.events)
    ][:3]
    last = [each for each in sent if not is_fragment(each)][-3:]
    kept = set(numbers(left))
    assert kept >= set(numbers(last))
    assert kept >= set(numbers(important))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_byte_ceiling_keeps_the_accounts_and_the_links(seed):
    dice = random.Random(seed)
    limits = random_limits(dice) | {"bytes": dice.choice([16_384, 40_000])}
    sent = random_run(seed, most=200)
    left = drive(Harness(budget=limits), dice, sent, pauses=[0] * 30 + [400])
    assert_accounted(sent, left)
    own = [each for each in left if not is_receipt(each) and not is_stand_in(each)]
    assert len(request(own)) <= limits["bytes"]
    notes = receipts(left)
    assert total(notes, "cutValues") == sum(attributes_of(s).get("gap.cut_values", 0) for s in own)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_running_out_of_memory_for_held_spans_loses_nothing_in_silence(seed):
    dice = random.Random(seed)
    limits = random_limits(dice)
    runs = [random_run(seed * 3 + n, trace=n + 1, most=120) for n in range(3)]
    harness = Harness(budget=limits, run={"max_held_bytes": 3000})
    left = by_trace(drive(harness, dice, interleave(dice, runs)))
    for sent in runs:
        assert_accounted(sent, left[sent[0].trace_id])
        assert_within(sent, left[sent[0].trace_id], **limits)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_two_stages_give_receipts_whose_plain_sum_is_right(seed):
    dice = random.Random(seed)
    limits = random_limits(dice)
    sent = random_run(seed, most=200)
    middle = drive(Harness("first", budget=limits), dice, sent)
    equal = dice.random() < 0.5
    second = Harness("second", budget=limits if equal else random_limits(dice))
    left = drive(second, dice, middle)

    own = [each for each in left if not is_receipt(each) and not is_stand_in(each)]
    assert count_events(own) + total(receipts(left), "omittedEvents") == count_events(sent)
    assert [note for note in receipts(left) if note["instance"] == "first"] == receipts(middle)
    notes = receipts(middle)
    if equal and not total(notes, "ancestorsOverBudget") + total(notes, "reserveRenewals"):
        assert [each.span_id for each in left] == [each.span_id for each in middle]


@pytest.mark.parametrize("seed", SEEDS)
def test_bundling_ordinary_spans_changes_nothing(seed):
    dice = random.Random(seed)
    settings = {
        "budget": random_limits(dice)
        | dice.choice([{}, {"bytes": 40_000}, {"overrides": [{"service": "b", "exempt": True}]}]),
        "run": dice.choice([{}, {"attributes": ["service.name"]}]),
    }
    runs = [random_run(seed * 3 + n, trace=n + 1, most=150, plain=True) for n in range(2)]
    batches = [request(b, service=dice.choice("aab")) for run in runs for b in in_batches(run, 25)]
    outputs = []
    for bundled in (True, False):
        harness = Harness(bundled=bundled, **settings)
        for some in in_batches(batches, 2):
            harness.send_request(b"".join(some))
        outputs.append(harness.finish())
    assert outputs[0] == outputs[1]
