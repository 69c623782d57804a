"""Applications on the stock SDKs, with only the endpoint changed, through gapline into Jaeger."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.peers import stored_spans, tags
from tests.support.server import clean_environment

pytestmark = pytest.mark.interop

APPS = Path(__file__).with_name("apps")
AGENTS = {
    "python": ([sys.executable, APPS / "agent.py"], "grpc"),
    "node": (["node", APPS / "agent.js"], "http/protobuf"),
}


@pytest.mark.parametrize("language", AGENTS)
def test_jaeger_shows_one_whole_tree_of_the_true_duration_with_its_receipt(peers, language):
    jaeger = peers.jaeger()
    gapline = peers.gapline(jaeger.url("grpc"))
    command, protocol = AGENTS[language]
    variables = clean_environment(OTEL_EXPORTER_OTLP_ENDPOINT=gapline.url(protocol))

    run = json.loads(subprocess.check_output(command, env=variables, timeout=120))
    gapline.program.stop()

    spans = stored_spans(jaeger.http, run["traceId"])
    [root] = [span for span in spans if not span["references"]]
    assert root["operationName"] == "invoke_agent"
    ids = {span["spanID"] for span in spans}
    assert {parent["spanID"] for span in spans for parent in span["references"]} <= ids
    assert "final answer" in {span["operationName"] for span in spans}

    [receipt] = [span for span in spans if span["operationName"] == "gap_receipt"]
    assert receipt["references"][0]["spanID"] == root["spanID"]
    assert not receipt["warnings"]  # as Jaeger gives a child that lies outside its parent
    stored_events = sum(1 + len(span["logs"]) for span in spans)
    added_by_gapline = 1 + sum("gap.stand_in" in tags(span) for span in spans)
    assert stored_events <= 512
    assert stored_events - added_by_gapline + tags(receipt)["gap.omitted_events"] == run["events"]

    start = min(span["startTime"] for span in spans)
    end = max(span["startTime"] + span["duration"] for span in spans)
    assert end - start == pytest.approx(run["microseconds"], abs=2)  # Jaeger keeps microseconds
