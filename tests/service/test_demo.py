import re

import pytest
from click.testing import CliRunner

from gapline.cli.main import main
from tests.support.backend import Backend
from tests.support.server import gapline


def test_the_demo_adds_up_and_ends_by_restoring_an_omitted_tool_call(tmp_path):
    unhelpful = {"OTEL_TRACES_SAMPLER": "always_off", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    done = gapline("demo", "--html", "report.html", cwd=tmp_path, env=unhelpful)
    assert done.returncode == 0, done.stderr
    arrived, left, omitted = (
        int(re.search(rf"^{label} +([\d,]+)", done.stdout, re.MULTILINE)[1].replace(",", ""))
        for label in ("Arrived", "Left", "Receipt")
    )
    assert (left, arrived) == (512, 510 + omitted)
    # Besides the opening's 64 fragments, the root and two events, the slots hold whole turns: a
    # model call, a tool call and their parent. The last turn calls no tool.
    turns = (510 - 64 - 3 + 1) // 3
    assert f"Kept       {2 * turns - 1} of 299 model turns and tool calls" in done.stdout
    assert "answer-1: not in the trace, yet its owner confirms it" in done.stdout
    assert f"Restored   {arrived:,} events" in done.stdout
    assert re.fullmatch(
        r"Omitted +call_\d+, execute_tool .*'2 matches'", done.stdout.splitlines()[-1]
    )
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


@pytest.mark.parametrize("url", ["127.0.0.1:4318", "http://127.0.0.1:4317"])
def test_a_url_that_cannot_be_otlp_over_http_is_refused_before_anything_is_sent(url, monkeypatch):
    monkeypatch.delattr("gapline.demo.agent.run_agent")
    result = CliRunner().invoke(main, ["demo", "--to", url])
    assert result.exit_code == 2
    assert "such as http://127.0.0.1:4318" in result.output


@pytest.mark.parametrize("path", ["", "/v1/traces"])
def test_the_agent_alone_can_be_pointed_at_a_pipeline(path):
    with Backend() as backend:
        done = gapline("demo", "--to", backend.url + path)
    assert f"Sent {len(backend.spans())} spans" in done.stdout
    assert backend.spans()[-1].name == b"invoke_agent fixer"
