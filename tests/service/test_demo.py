import re

from tests.support.backend import Backend
from tests.support.server import gapline


def test_the_demo_adds_up_and_ends_with_an_answer_that_only_its_owner_confirms(tmp_path):
    unhelpful = {"OTEL_TRACES_SAMPLER": "always_off", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    done = gapline("demo", "--html", "report.html", cwd=tmp_path, env=unhelpful)
    assert done.returncode == 0, done.stderr
    arrived, left, omitted = (
        int(re.search(rf"^{label} +([\d,]+)", done.stdout, re.MULTILINE)[1].replace(",", ""))
        for label in ("Arrived", "Left", "Receipt")
    )
    assert (left, arrived) == (512, 511 + omitted)
    assert "answer-1: not in the trace, yet its owner confirms it" in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_the_agent_alone_can_be_pointed_at_a_pipeline():
    with Backend() as backend:
        done = gapline("demo", "--to", backend.url)
    assert f"Sent {len(backend.spans())} spans" in done.stdout
    assert backend.spans()[-1].name == b"invoke_agent fixer"
