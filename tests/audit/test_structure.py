import json

import pytest

from gapline.audit import audit
from tests.support.audit_inputs import CASES, event, span, span_id, write_lines, write_spans


@pytest.fixture
def audit_lines(tmp_path):
    return lambda *lines, **options: audit(write_lines(tmp_path / "log.jsonl", lines), **options)


@pytest.mark.parametrize("case", ["clean", "skewed", "broken"])
def test_the_reference_cases_match(case, tmp_path):
    report = audit(CASES / f"{case}.jsonl", canonical=tmp_path / "canonical")
    expected = json.loads((CASES / f"{case}.report.json").read_text())
    for bad_line in (*report["bad_lines"], *expected["bad_lines"]):
        if bad_line.get("error"):
            bad_line["error"] = "in any words"
    assert {key: report[key] for key in expected} == expected
    assert (tmp_path / "canonical").read_text() == (CASES / f"{case}.canonical.jsonl").read_text()


def test_cycles_are_reported_and_what_hangs_from_them_is_still_written(audit_lines, tmp_path):
    links = {"child": "b", "a": "b", "b": "a", "self": "self"}
    lines = [event("note", child, parent) for child, parent in links.items()]
    report = audit_lines(*lines, canonical=tmp_path / "out")
    assert report["parent_cycles"] == [["a", "b"], ["self"]]
    assert (report["failed"], report["orphan_spans"]) == (["parent_cycles"], [])
    assert len((tmp_path / "out").read_text().splitlines()) == 4


def test_a_very_deep_chain_is_no_trouble(audit_lines, tmp_path):
    lines = [event("note", n, n - 1 or None) for n in range(5000, 0, -1)]
    assert audit_lines(*lines, canonical=tmp_path / "out")["verdict"] == "sound"
    written = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert [line["span_id"] for line in written] == list(range(1, 5001))


def test_a_remote_parent_is_listed_apart_from_orphans(tmp_path):
    spans = [span(1, 8, flags=0x300), span(2, 9, flags=0x100)]
    report = audit(write_spans(tmp_path / "trace", spans))
    assert report["remote_parents"] == [{"span_id": span_id(1), "parent_span_id": span_id(8)}]
    assert report["orphan_spans"] == [span_id(2)]


def test_a_parent_in_another_trace_does_not_count(tmp_path, audit_lines):
    report = audit(write_spans(tmp_path / "trace", [span(1, trace=1), span(2, 1, trace=2)]))
    assert [row["orphan_spans"] for row in report["runs"]] == [[], [span_id(2)]]

    report = audit_lines(
        *(event(kind, "a", trace_id="x", run_id="r") for kind in ("span_start", "tool_call")),
        *(event(kind, "a", trace_id="y", run_id="r") for kind in ("tool_result", "span_end")),
    )
    assert report["failed"] == ["unclosed_spans", "dangling_tool_calls"]


def test_a_parent_in_another_run_of_the_same_trace_counts(tmp_path):
    spans = [span(2, 1, ordinal=1, attributes={"gap.run_id": "job"}), span(1, ordinal=1)]
    report = audit(write_spans(tmp_path / "trace", spans))
    assert (len(report["runs"]), report["verdict"]) == (2, "sound")


def test_logs_that_name_no_trace_do_not_lend_each_other_parents(tmp_path):
    write_lines(tmp_path / "a.jsonl", [event("note", "root")])
    write_lines(tmp_path / "b.jsonl", [event("note", "child", "root")])
    assert audit(tmp_path)["orphan_spans"] == ["child"]


def test_a_trace_named_only_on_its_first_line_stays_one_run(audit_lines):
    report = audit_lines(
        event("span_start", "a", trace_id="x"),
        event("span_start", "b", trace_id="y"),
        event("note", "c", "a"),
        event("span_end", "a"),
        event("span_end", "b"),
    )
    assert [(row["run"], row["events"]) for row in report["runs"]] == [("x", 3), ("y", 2)]
    assert report["verdict"] == "sound"


def test_each_result_answers_one_call(audit_lines):
    report = audit_lines(*(event(kind, "a") for kind in ("tool_call", "tool_result", "tool_call")))
    assert report["dangling_tool_calls"] == [{"span_id": "a", "arrival": 2}]


def test_call_ids_decide_which_call_was_answered(audit_lines):
    report = audit_lines(
        event("tool_call", "a", call_id="1"),
        event("tool_call", "a", call_id="2"),
        event("tool_call", "b", call_id="3"),
        event("tool_call", "c", call_id="4"),
        event("tool_result", "a", tool_call_id="2"),
        event("tool_result", "a", call_id="3"),
        event("tool_result", "c"),
    )
    assert report["dangling_tool_calls"] == [{"span_id": "a", "arrival": 0}]


def test_a_result_that_came_early_is_no_fault(audit_lines):
    report = audit_lines(event("tool_result", "a"), event("tool_call", "a"))
    assert report["results_before_calls"] == [{"span_id": "a", "arrival": 1}]
    assert report["verdict"] == "sound"


def test_the_canonical_file_keeps_every_field_every_digit_and_the_receipts(audit_lines, tmp_path):
    line = '{"ts": 1762700412.123456789, "span_id": "a", "event": "é😀", '
    line += '"gap.offset": 7, "x": [1e400]}'
    odd = '{"event": "note", "span_id": "a", "score": NaN}'
    audit_lines(line, '{"stage": "gap", "omittedEvents": 1}', odd, canonical=tmp_path / "out")
    assert (tmp_path / "out").read_text().splitlines() == [
        r'{"event": "\u00e9\ud83d\ude00", "gap.offset": 7, "span_id": "a", '
        '"ts": 1762700412.123456789, "x": [1e400]}',
        odd,
        '{"omittedEvents": 1, "stage": "gap"}',
    ]


def test_canonical_spans_are_otlp_with_parents_first(tmp_path):
    spans = [span(3, 2, trace_state="a=b"), span(2, 1), span(4, 1), span(1)]
    audit(write_spans(tmp_path / "trace", spans), canonical=tmp_path / "out")
    groups = [
        json.loads(x)["resourceSpans"][0] for x in (tmp_path / "out").read_text().splitlines()
    ]
    written = [group["scopeSpans"][0]["spans"][0] for group in groups]
    assert [int(each["spanId"]) for each in written] == [1, 2, 4, 3]
    assert written[-1]["traceState"] == "a=b"
    assert groups[-1]["resource"]["attributes"][1]["key"] == "host.name"
