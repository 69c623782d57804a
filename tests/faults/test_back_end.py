import pytest

from gapline.otlp.json import from_json
from gapline.otlp.signals import Signal
from tests.support import backend as replies
from tests.support.server import wait_until
from tests.support.traces import is_stand_in, numbers, receipts, request, span, steps

REFUSE_POISON = replies.refuse_spans(lambda s: s.name == b"poison" and not is_stand_in(s))


def log_request(number):
    record = b'{"body": {"stringValue": "%d %s"}}' % (number, b"x" * 1000)
    document = b'{"resourceLogs": [{"scopeLogs": [{"logRecords": [%s]}]}]}' % record
    return from_json(Signal.LOGS, document)


def failures(backend):
    return [(note["reason"], note["omittedEvents"]) for note in receipts(backend.spans())]


def stand_ins(backend):
    return [int.from_bytes(each.span_id) for each in backend.spans() if is_stand_in(each)]


@pytest.mark.parametrize("reply", [replies.UNAUTHENTICATED, replies.NOT_FOUND])
def test_a_settings_mistake_keeps_the_data_and_reports_not_ready(serve, backend, reply):
    backend.rule = replies.always(reply)
    server = serve()
    server.send(request(steps(2, 5)))
    wait_until(lambda: server.admin("/readyz").status == 503)
    wait_until(lambda: str(reply.status) in server.log)
    assert server.admin("/livez").status == 200
    assert server.metric("gapline_spool_size_items", lane="traces") == 5
    assert server.metric("gapline_spool_oldest_age_seconds", lane="traces") > 0

    backend.rule = replies.always(replies.ACCEPT)
    wait_until(lambda: server.admin("/readyz").status == 200)
    assert numbers(backend.spans()) == [2, 3, 4, 5, 6]


@pytest.mark.parametrize("reply", [replies.NOT_FOUND, replies.FORBIDDEN])
def test_a_back_end_without_logs_holds_up_no_traces(serve, backend, reply):
    backend.rule = lambda received: reply if received.signal is Signal.LOGS else replies.ACCEPT
    server = serve(spool={"max_bytes": 40_000})
    answers = {server.post(log_request(n), Signal.LOGS).status for n in range(50)}
    server.send(request(steps(2, 5)))

    wait_until(lambda: len(backend.spans()) == 5 and "logs" in server.log)
    assert server.admin("/readyz").status == 200
    assert server.metric("gapline_spool_size_bytes", lane="logs") <= 10_000
    if reply is replies.FORBIDDEN:
        assert answers == {200, 503}
    else:
        accepted = server.metric("gapline_receiver_accepted_log_records_total")
        wait_until(lambda: server.metric("gapline_exporter_dropped_log_records_total") == accepted)


def test_a_5_mb_span_among_99_costs_only_itself(serve, backend):
    backend.rule = replies.limit_size(4 * 2**20)
    server = serve()
    spans = [*steps(2, 99), span(1)]
    spans[48] = span(50, 1, attributes={"prompt": "x" * 5_000_000})
    server.send(request(spans))
    server.stop()

    assert numbers(backend.spans()) == [*range(2, 50), *range(51, 101), 1]
    assert (failures(backend), stand_ins(backend)) == ([("export_failed", 1)], [])


def test_a_rejected_span_gets_a_receipt_and_a_stand_in_only_if_it_has_children(serve, backend):
    backend.rule = REFUSE_POISON
    server = serve()
    poison = [span(number, 1, name="poison") for number in (2, 3, 4)]
    server.send(request([span(20, 2), *poison]))
    wait_until(lambda: receipts(backend.spans()))
    assert stand_ins(backend) == [2]
    assert server.metric("gapline_processor_failed_events_total", reason="export_failed") == 3
    assert server.metric("gapline_processor_omitted_events_total") == 0
    assert server.metric("gapline_exporter_send_failed_spans_total") == 3

    server.kill()
    server.start().send(request([span(30, 3), span(1)]))
    server.stop()
    assert set(numbers(backend.spans())) == {20, 30, 1}
    assert set(stand_ins(backend)) == {2, 3}
    assert set(failures(backend)) == {("export_failed", 3)}


def test_a_rejected_parent_gets_a_stand_in_even_if_its_run_is_forgotten(serve, backend):
    backend.rule = replies.always(replies.UNAVAILABLE)
    server = serve(run={"max_link_bytes": 4000})
    server.send(request([span(3, 2), span(2, 1, name="poison"), span(1)]))
    server.send(request([span(100, trace=trace) for trace in range(2, 30)]))
    backend.rule = REFUSE_POISON
    server.stop()

    assert (failures(backend), stand_ins(backend)) == ([("export_failed", 1)], [2])


def test_partial_success_is_counted_and_logged_and_blamed_on_no_run(serve, backend):
    backend.script(replies.Reply(rejected=2, message="too old"))
    server = serve()
    server.send(request(steps(2, 5)))
    wait_until(lambda: server.metric("gapline_exporter_sent_spans_total") == 3)
    assert server.metric("gapline_exporter_partially_rejected_spans_total") == 2
    server.stop()

    assert "too old" in server.log
    assert (numbers(backend.spans()), failures(backend)) == ([2, 3, 4, 5, 6], [])
