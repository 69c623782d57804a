"""How the courier answers each kind of trouble, over every OTLP transport."""

import random
from dataclasses import replace

import pytest

from gapline.exporters.courier import Outcome, Stopped
from gapline.exporters.probes import EMPTY_PROBE
from gapline.otlp.messages import FULL
from gapline.otlp.signals import Signal
from gapline.otlp.split import count_items
from tests.support.backend import (
    ACCEPT,
    CRASH,
    FORBIDDEN,
    HANG,
    NOT_FOUND,
    REJECT,
    RESET,
    TOO_LARGE,
    UNAUTHENTICATED,
    UNAVAILABLE,
    Backend,
    Code,
    Reply,
    always,
    limit_size,
    refuse_spans,
    throttle,
)
from tests.support.exporting import number_of, numbers_in, three_items, traces

HUNDRED = range(1, 101)
QUOTA = Reply(429, Code.RESOURCE_EXHAUSTED, "ingestion rate limit exceeded")


def named(reply):
    return reply.message


def delivered(backend):
    return numbers_in(*backend.requests())


def test_passing_faults_are_retried_in_order_without_resending_accepted_pieces(backend, connect):
    backend.script(ACCEPT, UNAVAILABLE, RESET, ACCEPT, HANG, QUOTA, CRASH)
    courier = connect(backend, max_batch_bytes=1000, timeout="1s")
    assert courier.deliver(traces(HUNDRED)) == Outcome()
    assert delivered(backend) == list(HUNDRED)
    assert all(not received.is_probe for received in backend.attempts)


@pytest.mark.parametrize("reply", [UNAVAILABLE, RESET, QUOTA], ids=["down", "reset", "quota"])
def test_an_outage_is_not_a_settings_problem(backend, connect, background, reply):
    backend.rule = always(reply)
    courier = connect(backend)
    delivery = background(courier.deliver, traces([1, 2]))
    backend.wait_for(lambda: courier.counters.retries >= 5)
    assert courier.problem is None
    assert not delivery.done()


@pytest.mark.parametrize(
    ("protocol", "reply"),
    [
        ("http/protobuf", throttle(1)),
        ("grpc", throttle(0.2)),
        ("grpc", throttle(0.2, retry_trailer="google.rpc.retryinfo-bin")),
    ],
)
def test_the_delay_that_a_back_end_asks_for_is_kept(connect, protocol, reply):
    with Backend(protocol) as backend:
        backend.script(reply)
        connect(backend).deliver(traces([1]))
    first, second = backend.attempts
    assert second.at - first.at >= reply.retry_after


def test_stop_interrupts_a_send_that_hangs(backend, connect, background):
    backend.script(HANG)
    courier = connect(backend, timeout="1h")
    delivery = background(courier.deliver, traces([1]))
    backend.wait_for(lambda: backend.attempts)
    courier.stop()
    assert isinstance(delivery.exception(20), Stopped)


@pytest.mark.parametrize(
    "reply", [UNAUTHENTICATED, FORBIDDEN, NOT_FOUND, REJECT, TOO_LARGE], ids=named
)
def test_refusing_everything_is_a_problem_and_the_data_is_kept(backend, connect, background, reply):
    backend.rule = always(reply)
    courier = connect(backend)
    delivery = background(courier.deliver, traces(HUNDRED))
    backend.wait_for(lambda: courier.counters.retries >= 5)
    assert reply.message in courier.problem
    backend.rule = always(ACCEPT)
    assert delivery.result(20) == Outcome()
    assert delivered(backend) == list(HUNDRED)
    assert courier.problem is None


@pytest.mark.parametrize("signal", Signal)
def test_a_back_end_whose_store_is_down_costs_nothing(backend, connect, background, signal):
    backend.rule = lambda received: ACCEPT if received.request == EMPTY_PROBE else CRASH
    courier = connect(backend, signal=signal)
    delivery = background(courier.deliver, three_items(signal))
    backend.wait_for(lambda: courier.counters.retries >= 5)
    backend.rule = always(ACCEPT)
    assert delivery.result(20) == Outcome()
    assert [count_items(request) for request in backend.requests(signal)] == [1, 2]


@pytest.mark.parametrize("reply", [REJECT, CRASH, TOO_LARGE], ids=named)
@pytest.mark.parametrize("bad", [[1], [37, 38, 100]])
def test_a_refused_span_costs_only_itself(backend, connect, reply, bad):
    backend.rule = refuse_spans(lambda span: number_of(span) in bad, reply)
    courier = connect(backend)
    outcome = courier.deliver(traces(HUNDRED))
    assert numbers_in(outcome.failed) == bad
    assert delivered(backend) == [number for number in HUNDRED if number not in bad]
    assert (courier.counters.failed_items, courier.problem) == (len(bad), None)


def test_a_failed_span_comes_back_with_its_resource_and_scope(backend, connect):
    backend.rule = refuse_spans(lambda span: number_of(span) == 3)
    failed = connect(backend).deliver(traces([1, 2]) + traces([3, 4], service="tool")).failed
    expected = traces([3], service="tool")
    assert FULL.parse(Signal.TRACES, failed) == FULL.parse(Signal.TRACES, expected)


def test_a_plain_rejection_leaves_no_probe_span_in_the_back_end(backend, connect):
    backend.rule = refuse_spans(lambda span: number_of(span) == 1)
    connect(backend).deliver(traces([1]))
    assert [sent.request for sent in backend.attempts if sent.is_probe] == [EMPTY_PROBE]


def test_a_back_end_that_refuses_empty_requests_is_not_blocked_by_a_bad_span(backend, connect):
    backend.rule = lambda sent: REJECT if numbers_in(sent.request)[:1] in ([], [1]) else ACCEPT
    assert numbers_in(connect(backend).deliver(traces([1, 2])).failed) == [1]
    assert delivered(backend) == [2]


def test_a_5_mb_span_among_99_small_ones_costs_only_itself(backend, connect):
    backend.rule = limit_size(4 << 20)
    outcome = connect(backend).deliver(traces(HUNDRED, sizes={50: 5_000_000}))
    assert numbers_in(outcome.failed) == [50]
    assert delivered(backend) == [number for number in HUNDRED if number != 50]


def test_a_smaller_limit_is_learnt_once(backend, connect):
    backend.rule = limit_size(50_000)
    courier = connect(backend)
    batch = traces(HUNDRED, sizes=dict.fromkeys(HUNDRED, 4000))
    courier.deliver(batch)
    refusals = len(backend.attempts) - len(backend.accepted)
    courier.deliver(batch)
    assert delivered(backend) == [*HUNDRED, *HUNDRED]
    assert len(backend.attempts) - len(backend.accepted) == refusals <= 5


def test_a_back_end_that_hangs_up_on_large_requests_does_not_block_the_queue(backend, connect):
    backend.rule = lambda received: RESET if len(received.request) > 400_000 else ACCEPT
    sizes = {**dict.fromkeys(HUNDRED, 8000), 100: 1_200_000}
    outcome = connect(backend, max_batch_bytes="1MB").deliver(traces(HUNDRED, sizes=sizes))
    assert numbers_in(outcome.failed) == [100]
    assert delivered(backend) == list(range(1, 100))


def test_partial_success_is_counted_and_logged_but_not_retried(backend, connect, caplog):
    backend.script(Reply(rejected=2, message="too old"))
    courier = connect(backend)
    assert courier.deliver(traces([1, 2, 3])) == Outcome(partially_rejected=2)
    assert courier.deliver(traces([4])) == Outcome()
    assert delivered(backend) == [1, 2, 3, 4]
    assert courier.counters.partially_rejected_items == 2
    assert "too old" in caplog.text


@pytest.mark.parametrize("signal", [Signal.METRICS, Signal.LOGS])
def test_a_signal_that_the_back_end_does_not_take_is_dropped(backend, connect, caplog, signal):
    backend.script(NOT_FOUND)
    courier = connect(backend, signal=signal)
    assert courier.deliver(three_items(signal)) == Outcome(dropped=True)
    assert (courier.counters.dropped_items, courier.problem) == (3, None)
    assert f"Dropped 3 {signal}" in caplog.text
    assert courier.deliver(three_items(signal)) == Outcome()


def test_what_a_back_end_says_reaches_the_log_escaped_and_without_credentials(
    backend, connect, caplog
):
    echo = "bad s3cret-token pass-word query-key\n\x1b[31mforged" + "x" * 3000
    backend.script(replace(UNAUTHENTICATED, message=echo), Reply(message=echo))
    to = backend.url.replace("//", "//user:pass-word@") + "?key=query-key"
    connect(backend, to, headers={"x-key": "Bearer s3cret-token"}).deliver(traces([1]))
    assert len(caplog.messages) == 2
    for message in caplog.messages:
        assert "forged" in message
        assert message.isprintable()
        assert len(message) < 1000
        assert not any(secret in message for secret in ("s3cret", "pass-word"))
        assert backend.protocol == "grpc" or "query-key" not in message  # gRPC sends no query


@pytest.mark.parametrize("seed", range(3))
def test_under_random_faults_every_span_is_delivered_or_returned_in_order(backend, connect, seed):
    chance = random.Random(seed)
    bad = set(chance.sample(range(1, 301), 6))
    refuse = refuse_spans(lambda span: number_of(span) in bad)
    faults = [UNAVAILABLE, RESET, QUOTA, UNAUTHENTICATED, NOT_FOUND]
    backend.rule = lambda sent: chance.choice(faults) if chance.random() < 0.3 else refuse(sent)
    courier = connect(backend, max_batch_bytes=1500)
    failed = [courier.deliver(traces(range(n, n + 100))).failed for n in (1, 101, 201)]
    assert numbers_in(*failed) == sorted(bad)
    assert delivered(backend) == [number for number in range(1, 301) if number not in bad]
