import json

import pytest
from click.testing import CliRunner

from gapline.audit import audit
from gapline.audit.summary import summarise
from gapline.cli.audit import command
from gapline.errors import BadInputError
from tests.support.agent_runs import RUN_ID, conversation, coverage_of, root, write_run
from tests.support.audit_inputs import write_requests
from tests.support.traces import request


def tear(path):
    path.write_bytes(path.read_bytes() + b'{"resourceSpans": [{"scope')
    return path


def test_reading_a_source_to_its_end_certifies_nothing_else(tmp_path):
    coverage = coverage_of(write_run(tmp_path, [root()]))
    statuses = [
        each["status"] for each in coverage.values() if isinstance(each, dict) and "status" in each
    ]
    assert statuses == ["evidenced", "unknown", "unknown", "unknown", "unknown"]
    assert coverage["conclusions"]["reason"] == "not assessed by gapline"
    assert "complete" not in json.dumps(coverage)


def test_a_torn_last_line_makes_readback_partial(tmp_path):
    answer = coverage_of(tear(write_run(tmp_path, [root()])))["readback"]
    assert answer["status"] == "partial"
    assert "not read to its end" in answer["reason"]


def test_damage_in_another_file_may_hide_more_of_a_run(tmp_path):
    other = tear(write_requests(tmp_path / "other.jsonl", [request([root(trace=2)])]))
    runs = audit([write_run(tmp_path, [root()]), other])["runs"]
    assert [run["coverage"]["readback"]["status"] for run in runs] == ["unknown", "partial"]


def test_the_command_takes_records_and_writes_a_page_and_the_json_holds_no_content(tmp_path):
    records, page = tmp_path / "records.csv", tmp_path / "report.html"
    records.write_text(f"run_id,kind,id\n{RUN_ID},publication,answer-17\n")
    path = write_run(tmp_path, [*conversation(2), root()])
    arguments = [path, "--records", records, "--html", page, "--show-content"]
    result = CliRunner().invoke(command, list(map(str, arguments)))
    assert result.exit_code == 0
    assert json.loads(result.stdout)["coverage"]["tools_executed"] == 2
    assert "SECRET" not in result.stdout
    assert "answer-17" in page.read_text()
    assert "SECRET" in page.read_text()


def test_the_page_never_overwrites_the_trace_or_the_records(tmp_path):
    path, records = write_run(tmp_path, [root()]), tmp_path / "records.csv"
    records.write_text("run_id,kind,id\n")
    for page in (path, records):
        with pytest.raises(BadInputError, match="never rewritten"):
            audit(path, records=records, html=page)


def test_the_terminal_summary_gives_the_five_answers(tmp_path):
    summary = summarise(audit(write_run(tmp_path, [*conversation(2), root()])))
    assert "model turns 2, calls proposed 2, tools executed 2, tool errors 0" in summary
    assert "conclusions: unknown. not assessed by gapline" in summary
