"""What every exporter promises, whatever it writes to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pytest

from gapline.exporters.courier import Outcome, Stopped
from gapline.exporters.resolve import sibling_path
from gapline.otlp.files import Source, read_requests
from gapline.otlp.messages import FULL
from gapline.otlp.signals import Signal
from tests.support.backend import PROTOCOLS, Backend
from tests.support.exporting import courier_to, numbers_in, three_items, traces


@dataclass
class Peer:
    courier: Callable
    requests: Callable
    go_down: Callable
    come_back: Callable


@pytest.fixture(params=[*PROTOCOLS, "out.jsonl", "out.jsonl.gz"])
def peer(request, tmp_path):
    if request.param in PROTOCOLS:
        with Backend(request.param) as backend:
            courier = partial(courier_to, backend.url, protocol=backend.protocol)
            yield Peer(courier, backend.requests, backend.stop, backend.start)
        return
    folder, away = tmp_path / "volume", tmp_path / "unmounted"
    folder.mkdir()

    def requests(signal=Signal.TRACES):
        with Source(sibling_path(folder / request.param, signal)) as source:
            return [record.data for record in read_requests(source)]

    courier = partial(courier_to, folder / request.param)
    yield Peer(courier, requests, lambda: folder.rename(away), lambda: away.rename(folder))


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("signal", Signal)
def test_a_request_arrives_as_it_was_given(peer, signal, compression):
    with peer.courier(signal, compression=compression) as courier:
        assert courier.deliver(three_items(signal)) == Outcome()
    [arrived] = peer.requests(signal)
    assert FULL.parse(signal, arrived) == FULL.parse(signal, three_items(signal))


def test_a_large_batch_arrives_in_order_in_pieces_within_the_limit(peer):
    batch = traces(range(1, 200)) + traces(range(200, 400), service="tool") + traces([400])
    with peer.courier(max_batch_bytes=2000) as courier:
        assert courier.deliver(batch) == Outcome()
    assert numbers_in(*peer.requests()) == list(range(1, 401))
    assert max(map(len, peer.requests())) <= 2000


def test_a_span_over_the_limit_is_tried_alone(peer):
    with peer.courier(max_batch_bytes=2000) as courier:
        assert courier.deliver(traces([1, 2, 3, 4], sizes={3: 5000})) == Outcome()
    assert [numbers_in(request) for request in peer.requests()] == [[1, 2], [3], [4]]


def test_an_outage_loses_and_repeats_nothing(peer, background):
    with peer.courier() as courier:
        courier.deliver(traces([1, 2]))
        peer.go_down()
        delivery = background(courier.deliver, traces([3, 4]))
        Backend.wait_for(lambda: courier.counters.retries >= 3)
        peer.come_back()
        assert delivery.result(20) == Outcome()
        assert courier.problem is None
    assert numbers_in(*peer.requests()) == [1, 2, 3, 4]


def test_stop_interrupts_a_backoff_and_refuses_further_work(peer, background):
    with peer.courier(retry={"initial_interval": "1h", "max_interval": "1h"}) as courier:
        peer.go_down()
        delivery = background(courier.deliver, traces([1]))
        Backend.wait_for(lambda: courier.counters.retries)
        courier.stop()
        assert isinstance(delivery.exception(20), Stopped)
        with pytest.raises(Stopped):
            courier.deliver(traces([2]))


def test_hurry_cuts_a_long_backoff_short(peer, background):
    with peer.courier(retry={"initial_interval": "1h", "max_interval": "1h"}) as courier:
        peer.go_down()
        delivery = background(courier.deliver, traces([1]))
        Backend.wait_for(lambda: courier.counters.retries)
        peer.come_back()
        courier.hurry()
        assert delivery.result(20) == Outcome()
    assert numbers_in(*peer.requests()) == [1]


def test_an_empty_batch_is_not_sent(peer):
    with peer.courier() as courier:
        assert courier.deliver(b"") == Outcome()
        assert courier.counters.sent_requests == 0
