"""Random trees, orders, batchings and limits against the promises."""

import os
import random

import pytest

from tests.support.in_process import SdkHarness
from tests.support.promises import (
    assert_accounted,
    assert_ending_survives,
    assert_steps_first,
    assert_within,
    by_trace,
    random_run,
    total,
)
from tests.support.traces import (
    Harness,
    attributes_of,
    count_events,
    in_batches,
    own,
    receipts,
    request,
)

SEEDS = range(int(os.environ.get("GAPLINE_TEST_SEEDS", 60)))
ADAPTERS = pytest.mark.parametrize("adapter", [Harness, SdkHarness])
ROOMY = {"events": 96, "fragments": 32, "reserve": 40}
TROUBLES = ("flush", "restart", 2, 70, 400, 700, 4000)


def random_limits(dice):
    events = dice.choice([2, 5, 24, 64, 200])
    return {
        "events": events,
        "fragments": dice.choice([0, events // 2, events]),
        "reserve": dice.choice([0, events // 8, events // 2, events - 1]),
        "opening": dice.choice([0, events // 8, events]),
        "renewals": dice.choice([0, 3]),
    }


def random_memory(dice):
    return {"max_held_bytes": dice.choice([3000, 30_000, 1 << 30])}


def interleave(dice, runs):
    turns = [iter(run) for run in runs]
    order = [turn for turn, run in zip(turns, runs, strict=True) for _ in run]
    dice.shuffle(order)
    return [next(turn) for turn in order]


def drive(harness, dice, spans, troubles=()):
    """A trouble is a pause in seconds, or the name of something that the harness can do."""
    often = dice.choice([0.05, 0.5])
    for batch in in_batches(spans, dice.choice([1, 7, 50, 1000])):
        harness.send(batch)
        if troubles and dice.random() < often:
            trouble = dice.choice(troubles)
            if isinstance(trouble, str):
                getattr(harness, trouble)()
            harness.wait(0 if isinstance(trouble, str) else trouble)
    return harness.finish()


def random_runs(seed, dice, most=150):
    return [random_run(seed * 3 + n, trace=n + 1, most=most) for n in range(dice.randint(1, 3))]


@ADAPTERS
@pytest.mark.parametrize("seed", SEEDS)
def test_every_event_is_forwarded_or_receipted_within_the_ceiling(seed, adapter):
    dice = random.Random(seed)
    limits, runs = random_limits(dice), random_runs(seed, dice)
    is_undelayed = dice.random() < 0.3
    harness = adapter(budget=limits, run={} if is_undelayed else random_memory(dice))
    left = by_trace(drive(harness, dice, interleave(dice, runs), () if is_undelayed else TROUBLES))
    for sent in runs:
        assert_accounted(sent, left[sent[0].trace_id])
        assert_within(sent, left[sent[0].trace_id], **limits, is_undelayed=is_undelayed)
    assert (harness.budget.outlet.held_bytes, harness.budget.outlet.held_spans) == (0, 0)


@ADAPTERS
@pytest.mark.parametrize("seed", SEEDS)
def test_the_ending_survives_whatever_came_before(seed, adapter):
    dice = random.Random(seed)
    runs = random_runs(seed, dice, most=300)
    harness = adapter(budget=ROOMY | {"renewals": dice.choice([0, 3])}, run=random_memory(dice))
    left = by_trace(drive(harness, dice, interleave(dice, runs), TROUBLES))
    for sent in runs:
        assert_ending_survives(sent, left[sent[0].trace_id], newest=10)


@ADAPTERS
@pytest.mark.parametrize("seed", SEEDS)
def test_steps_go_before_fragments_and_detail(seed, adapter):
    dice = random.Random(seed)
    sent = sorted(random_run(seed, most=400), key=lambda each: not each.parent_span_id)
    left = drive(adapter(budget=ROOMY | {"opening": 8}), dice, sent, ["restart"])
    assert_steps_first(sent, left, opening=8, reserve=ROOMY["reserve"])


@pytest.mark.parametrize("seed", SEEDS)
def test_both_adapters_keep_the_same_and_say_the_same(seed):
    outcomes = []
    for adapter in (Harness, SdkHarness):
        dice = random.Random(seed)
        harness = adapter(budget=random_limits(dice))
        left = drive(harness, dice, interleave(dice, random_runs(seed, dice)), TROUBLES)
        outcomes.append(
            {
                trace: [(s.span_id, attributes_of(s), [*s.events]) for s in spans]
                for trace, spans in by_trace(left).items()
            }
        )
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("seed", SEEDS)
def test_restarting_or_packing_changes_no_byte(seed):
    outputs = []
    for troubles in (["restart"] * 6, ["pack"] * 5 + ["restart"], [0] * 6):
        dice = random.Random(seed)
        harness = Harness(
            budget=random_limits(dice) | dice.choice([{}, {"bytes": 30_000}]),
            run=dice.choice(
                [{}, {"attributes": ["service.name"]}, {"max_runs": 2}, {"max_link_bytes": 20_000}]
            )
            | {"max_omitted_spans": dice.choice([10, 1000])},
        )
        spans = interleave(dice, random_runs(seed, dice))
        drive(harness, dice, spans, [*troubles, "flush", 2, 70, 700])
        outputs.append(b"".join(harness.requests))
    assert outputs[0] == outputs[1] == outputs[2]


@ADAPTERS
@pytest.mark.parametrize("seed", SEEDS)
def test_a_byte_ceiling_keeps_the_accounts_and_the_links(seed, adapter):
    dice = random.Random(seed)
    limits = random_limits(dice) | {"bytes": dice.choice([16_384, 40_000])}
    sent = random_run(seed, most=200)
    left = drive(adapter(budget=limits, run=random_memory(dice)), dice, sent, TROUBLES)
    assert_accounted(sent, left)
    assert len(request(own(left))) <= limits["bytes"]
    cut = sum(attributes_of(each).get("gap.cut_values", 0) for each in own(left))
    assert total(receipts(left), "cutValues") == cut


@pytest.mark.parametrize("seed", SEEDS)
def test_a_resend_changes_nothing(seed):
    dice = random.Random(seed)
    limits, sent = random_limits(dice), random_run(seed, most=200)
    once, twice = Harness(budget=limits), Harness(budget=limits)
    for batch in in_batches(sent, 20):
        once.send(batch)
        twice.send(batch + dice.choices(batch, k=3))
    assert twice.finish() == once.finish()
    assert twice.budget.outlet.resent_spans == 3 * len(in_batches(sent, 20))


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_two_stages_give_receipts_whose_plain_sum_is_right(seed):
    dice = random.Random(seed)
    limits = random_limits(dice)
    sent = random_run(seed, most=200)
    middle = drive(Harness("first", budget=limits), dice, sent)
    equal = dice.random() < 0.5
    second = Harness("second", budget=limits if equal else random_limits(dice))
    left = drive(second, dice, middle)

    assert count_events(own(left)) + total(receipts(left), "omittedEvents") == count_events(sent)
    assert [note for note in receipts(left) if note["instance"] == "first"] == receipts(middle)
    notes = receipts(middle)
    if equal and not total(notes, "ancestorsOverBudget") + total(notes, "reserveRenewals"):
        assert [each.span_id for each in left] == [each.span_id for each in middle]
