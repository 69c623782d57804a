"""Records stay in order of last use, and packing one changes nothing but its memory."""

import gc
import random
import sys

import pytest

from gapline.budget.lineage import Lineage
from gapline.budget.registry import Packed, Registry
from gapline.spool import pages
from tests.support.traces import Harness, ordinals, request, span, steps


@pytest.mark.parametrize("seed", range(10))
def test_the_oldest_and_the_idle_are_those_of_a_plain_list(seed):
    dice, registry = random.Random(seed), Registry(2)
    in_order, offered = [], set()
    for _ in range(3000):
        key, group = bytes([dice.randrange(40)]), dice.randrange(2)
        record = registry.get(key) or Lineage(key)
        if record in in_order:
            in_order.remove(record)
        if record.group >= 0 and dice.random() < 0.2:
            registry.remove(record)
        else:
            registry.use(record, group)
            in_order.append(record)
            offered.discard(record)
        of_group = [each for each in in_order if each.group == group]
        assert registry.count(group) == len(of_group)
        if dice.random() < 0.02:
            assert registry.oldest(group) is (of_group[0] if of_group else None)
        if dice.random() < 0.1:
            waiting = [each for each in of_group if each not in offered]
            assert registry.next_to_pack(group, 0) is (waiting[0] if waiting else None)
            offered.update(waiting[:1])


def test_finished_runs_are_packed_and_a_late_span_carries_on():
    harness = Harness()
    for trace in range(1, 401):
        harness.send([*steps(2, 2, trace=trace), span(1, trace=trace)])
        pages.pack_idle(harness.budget)
    for registry in (harness.budget.runs, harness.budget.lineages.registry):
        is_packed = [isinstance(each, Packed) for each in registry.records.values()]
        assert is_packed == [True] * 144 + [False] * 256
    assert harness.send(steps(2, 1, trace=1)) == []  # a resend
    assert ordinals(harness.send(steps(4, 1, trace=1))) == [4]


def test_packed_runs_are_forgotten_with_their_share_of_the_links():
    harness = Harness(run={"max_runs": 5, "max_link_bytes": 20_000})
    for trace in range(1, 60):
        harness.send([span(1, trace=trace)])
        harness.pack()
    lineages = harness.budget.lineages
    assert (len(harness.budget.runs), harness.budget.evictions) == (5, 0)
    left = [lineages.registry.get(key).memory() for key in list(lineages.registry.records)]
    assert lineages.memory == sum(left) <= 5000


def test_no_held_span_keeps_its_request_in_memory():
    harness = Harness(budget={"events": 64, "opening": 0})
    data = request(steps(2, 200))
    references = sys.getrefcount(data)
    harness.send_request(data)
    assert harness.budget.outlet.held_spans > 0
    assert sys.getrefcount(data) == references


def test_a_budget_that_is_dropped_frees_what_it_held():
    harness = Harness(budget={"events": 64, "opening": 0})
    harness.send(steps(2, 200))
    payload = harness.budget.holding()[0].window.held()[-1].payload
    references = sys.getrefcount(payload)
    del harness
    gc.collect()
    assert sys.getrefcount(payload) == references - 1


def test_a_trace_whose_only_span_has_no_id_is_stored():
    harness = Harness()
    nameless = span(1)
    nameless.span_id = b""
    harness.send([nameless])
    harness.restart()
    assert ordinals(harness.send(steps(2, 1))) == [2]


def test_long_traces_do_not_gather_in_one_page():
    harness = Harness(budget={"events": 10_000})
    for trace in (1, 2, 3):
        harness.send([*steps(2, 5000, trace=trace), span(1, trace=trace)])
    sizes = [len(page) for page in pages.all_pages(harness.budget)]
    assert max(sizes) < sum(sizes) / 2
