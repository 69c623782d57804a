"""The processor in front of a sidecar, and the typed helper in front of the audit."""

import json

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

from gapline.sdk import ToolCall, record_action, record_artifact, record_publication
from tests.support.audit_inputs import write_requests
from tests.support.in_process import accounted, omitted, orphans
from tests.support.server import Server, gapline
from tests.support.traces import attributes_of, ordinals, receipts, requests_in_file, spans_in


@pytest.mark.parametrize(("sidecar_events", "stages"), [(512, 1), (200, 2)])
def test_followed_by_a_sidecar_the_plain_sum_of_receipts_is_right(
    start, tmp_path, sidecar_events, stages
):
    with Server(tmp_path, "--events", sidecar_events) as sidecar:
        app = start(OTLPSpanExporter(f"http://{sidecar.addresses['http']}/v1/traces"))
        app.run(700, chunks=3)
        assert app.processor.force_flush(60_000)
        sidecar.stop()
    spans = spans_in(*requests_in_file(sidecar.output))
    assert accounted(spans) == 1 + 700 * 4
    chunks = sum(len(each.events) for each in spans)
    assert chunks + omitted(spans, field="omittedFragmentEvents") == 2100
    assert len({note["instance"] for note in receipts(spans)}) == stages
    assert omitted(spans, field="upstreamDroppedEvents") == 0
    assert ordinals(spans) == list(range(1, len(spans) + 1))
    assert attributes_of(spans[0])["gap.upstream_ordinal"] == 1
    assert not orphans(spans)


def audited(app, folder, *flags):
    app.flushed()
    traces = write_requests(folder / "traces.jsonl", app.exporter.requests)
    done = gapline("audit", traces, "--out", folder / "report.json", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    (run,) = json.loads((folder / "report.json").read_text())["runs"]
    return run["coverage"]


def record_every_stage(call, **result):
    call.fragment()
    call.proposal()
    call.validation()
    call.dispatch()
    call.result(**result)


def test_the_audit_reads_every_stage_and_fact_that_the_helper_records(start, tmp_path):
    app = start()
    with app.tracer.start_as_current_span("agent") as span:
        record_every_stage(ToolCall("a", "search"), output="3 hits")
        record_every_stage(ToolCall("b", "fetch"), error=TimeoutError("private"))
        record_action("ticket-1")
        record_publication("answer-17", version=2)
        with app.tracer.start_as_current_span("save"):
            record_artifact("report.pdf", digest="sha256:9f", span=span)
    run_id = f"{span.get_span_context().trace_id:032x}"
    (tmp_path / "records.csv").write_text(
        f"run_id,kind,id,version,digest\n{run_id},action,ticket-1,,\n"
        f"{run_id},publication,answer-17,2,\n{run_id},artifact,report.pdf,,sha256:00\n"
    )
    coverage = audited(app, tmp_path, "--records", tmp_path / "records.csv")

    stages = ("fragment", "proposal", "validation", "dispatch", "result")
    assert coverage["tool_protocol"]["stages"] == {stage: {"evidenced": 2} for stage in stages}
    assert (coverage["tools_executed"], coverage["tool_errors"]) == (2, 1)
    facts = coverage["execution_and_delivery"]["facts"]
    assert {fact["id"]: fact["outcome"] for fact in facts} == {
        "ticket-1": "confirmed_by_both",
        "answer-17": "confirmed_by_both",
        "report.pdf": "conflict",
    }
    assert b"private" not in b"".join(app.exporter.requests)


def test_a_stage_that_the_budget_trims_is_omitted_by_budget_and_not_missing(start, tmp_path):
    app = start(fragments=1)
    with app.tracer.start_as_current_span("agent"):
        for call_id in "ab":
            record_every_stage(ToolCall(call_id, "search"))
    stages = audited(app, tmp_path)["tool_protocol"]["stages"]
    assert stages["fragment"] == {"evidenced": 1, "omitted_by_budget": 1}
