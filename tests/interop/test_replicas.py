"""Three replicas behind the Collector's load-balancing exporter."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.side_by_side.traffic import runs
from tests.support.ledger import Ledger, fact, post
from tests.support.traces import count_events

pytestmark = pytest.mark.interop

BUDGET = 512


def balancer(peers, replicas):
    addresses = json.dumps([replica.grpc for replica in replicas])
    return peers.collector("load-balancer.yaml", GAPLINE_REPLICAS=addresses)


@pytest.fixture
def replicas(peers, back_end):
    return [peers.gapline(back_end.url) for _ in range(3)]


@pytest.fixture(scope="module")
def requests():
    """Sixty runs over budget, all in progress from the first request to the last."""
    return runs(60, 800, interleaved=True)


def test_a_replica_killed_under_load_loses_nothing_and_grants_no_second_budget(
    peers, back_end, replicas, requests, tmp_path
):
    entry = balancer(peers, replicas)
    ledger = Ledger(requests)
    sent = 0

    def load():
        nonlocal sent
        for request in requests:
            post(entry.http, [request])
            sent += 1
            time.sleep(0.1)

    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load)
        # One dies while its runs still have room, and one while they hold their ending back.
        for victim, share in ((replicas[0], 0.25), (replicas[1], 0.75)):
            back_end.wait_for(lambda share=share: sent >= share * len(requests), timeout=60)
            victim.program.kill()
            time.sleep(1)
            victim.program.start()
        loading.result()

    deliveries = ledger.wait_until_balanced(back_end)
    expected = ledger.budgeted_alone(tmp_path)
    for trace, delivery in deliveries.items():
        assert delivery.forwarded_ids == expected[trace].forwarded_ids
        assert delivery.ordinals == list(range(1, len(delivery.spans) + 1))
        assert count_events(delivery.spans) <= BUDGET
        assert len(delivery.instances) == 1
    assert len(set().union(*(delivery.instances for delivery in deliveries.values()))) == 3


def test_removing_a_replica_gives_its_live_runs_a_second_budget_and_receipts_still_add_up(
    peers, back_end, replicas, requests
):
    ledger = Ledger(requests)
    most = len(requests) * 3 // 4

    entry = balancer(peers, replicas)
    post(entry.http, requests[:most])
    entry.program.stop()
    replicas.pop().program.stop()
    post(balancer(peers, replicas).http, requests[most:])

    deliveries = ledger.wait_until_balanced(back_end).values()
    moved = [delivery for delivery in deliveries if delivery.ordinals.count(1) == 2]
    stayed = [delivery for delivery in deliveries if delivery.ordinals.count(1) == 1]
    assert 0 < len(moved) < len(stayed)
    assert all(count_events(delivery.spans) <= BUDGET for delivery in stayed)
    for delivery in moved:
        assert BUDGET < count_events(delivery.spans) <= 2 * BUDGET
        assert len(set(delivery.forwarded_ids)) == len(delivery.forwarded_ids)
        assert fact(delivery.receipts[0], "trigger") == b"shutdown"
