"""`gapline audit --jaeger` against what a real Jaeger has stored."""

from datetime import UTC, datetime

import pytest

from benchmarks.side_by_side.traffic import RESOURCE, START, runs
from tests.support.ledger import Ledger, post
from tests.support.peers import audit

pytestmark = pytest.mark.interop


def store(peers, requests, *, losing_ordinal=None):
    """Send through gapline and a Collector into Jaeger, and return the flag that names Jaeger."""
    jaeger = peers.jaeger()
    leak = losing_ordinal and {
        "processors::filter::trace_conditions": [
            f'span.attributes["gap.ordinal"] == {losing_ordinal}'
        ],
        "service::pipelines::traces::processors": ["filter"],
    }
    collector = peers.collector("after-gapline.yaml", leak, BACKEND_URL=jaeger.url("grpc"))
    gapline = peers.gapline(collector.url("grpc"))
    post(gapline.http, requests)
    gapline.program.stop()
    return f"--jaeger=http://{jaeger.http}"


def test_a_budgeted_run_reads_back_sound_with_its_omissions(peers):
    requests = runs(1, 900)
    [trace_id] = Ledger(requests).sent

    code, report = audit(store(peers, requests), f"--trace={trace_id.hex()}")

    assert (code, report["verdict"]) == (0, "sound")
    assert report["events"] == 511
    assert report["gaps"]["receipts"]["event_limit"]["omittedOtherEvents"] == 900 - 511
    assert report["inversions"] == 0
    assert [source["read_to_end"] for source in report["sources"]] == [True]


def test_a_leaf_lost_after_gapline_is_found_by_its_hole(peers):
    requests = runs(1, 40)
    [trace_id] = Ledger(requests).sent

    code, report = audit(store(peers, requests, losing_ordinal=7), f"--trace={trace_id.hex()}")

    # Nothing else shows the loss: the span had no children.
    assert (code, report["failed"]) == (1, ["ordinal_holes"])
    assert [(hole["first"], hole["last"]) for hole in report["ordinal_holes"]] == [(7, 7)]


def test_a_search_says_whether_it_saw_every_trace(peers):
    requests = runs(5, 10)
    day_before = datetime.fromtimestamp(START / 1e9 - 86_400, UTC).isoformat()
    search = [store(peers, requests), f"--service={RESOURCE['service.name']}"]
    search.append(f"--start={day_before}")

    code, whole = audit(*search, "--strict")
    assert code == 0
    assert {run["run"] for run in whole["runs"]} == {trace.hex() for trace in Ledger(requests).sent}
    assert [source["read_to_end"] for source in whole["sources"]] == [True]

    code, part = audit(*search, "--strict", "--limit=3")
    assert (code, len(part["runs"])) == (1, 3)
    assert [source["read_to_end"] for source in part["sources"]] == [False]
