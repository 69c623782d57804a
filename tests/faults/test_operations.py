import re
from pathlib import Path

from tests.support.server import wait_until
from tests.support.traces import CHUNK, request, span, steps

PAGE = Path(__file__).parents[2] / "docs" / "operations.md"


def test_metrics_account_for_every_span_and_are_all_documented(serve):
    server = serve(budget={"events": 10, "fragments": 2, "reserve": 0})
    finished = request([span(2, 1, events=[CHUNK] * 5), *steps(3, 10), span(1)])
    for each in (finished, finished, request([span(2, 1, trace=2)])):
        server.send(each)
    wait_until(lambda: server.metric("gapline_exporter_sent_spans_total") == 10)

    omitted = "gapline_processor_omitted_events_total"
    assert server.metric("gapline_receiver_accepted_spans_total") == 13
    assert server.metric("gapline_receiver_resent_requests_total", signal="traces") == 1
    assert server.metric("gapline_processor_forwarded_spans_total") == 10
    assert server.metric(omitted, category="fragment", reason="event_limit") == 3
    assert server.metric(omitted, category="other", reason="event_limit") == 4
    assert server.metric("gapline_processor_live_runs") == 1
    assert server.metric("gapline_spool_size_bytes") == 0

    text = server.admin("/metrics").data.decode()
    names = re.findall(r"# TYPE gapline_(?!process_)(\w+)", text)
    general = {re.sub("_(spans|metrics|log_records)_", "_ITEMS_", name): name for name in names}
    page = PAGE.read_text()
    assert [name for key, name in general.items() if key not in page and name not in page] == []


def test_a_flood_of_one_kind_of_trouble_neither_fills_the_log_nor_hides_another(serve):
    server = serve()
    for _ in range(300):
        assert server.post(b"\xff").status == 400
    assert server.post(b"text", content_type="text/plain").status == 415

    assert 1 <= server.log.count("bad_input") <= 9
    assert "unsupported" in server.log
