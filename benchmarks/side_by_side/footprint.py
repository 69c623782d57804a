"""gapline alone: start-up, memory, and the speed of `apply`. Each measure yields table rows."""

import os
import statistics
import subprocess
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.side_by_side import traffic
from benchmarks.side_by_side.contenders import Contender
from benchmarks.side_by_side.race import CHECKPOINT_SECONDS
from benchmarks.side_by_side.rows import Row, within_budget
from gapline.otlp.json import to_json
from gapline.otlp.signals import Signal
from tests.support.server import GAPLINE

OVER_GRPC = Row("footprint", spans_per_round=0, target=None)


def start_up(launch):
    to_ready, idle = [], []
    for _ in range(3):
        with closing(Contender(launch, OVER_GRPC, senders=1)) as server:
            time.sleep(CHECKPOINT_SECONDS)
            to_ready.append(server.seconds_to_ready)
            idle.append(server.memory_mib())
    to_help = [_run("--help")[0] for _ in range(5)]
    yield "Start to ready", f"{statistics.median(to_ready):.2f} s", "1 s"
    yield "`gapline --help`", f"{statistics.median(to_help):.2f} s", "0.2 s"
    yield "Memory, idle", f"{statistics.median(idle):.0f} MiB", "80 MiB"


def live_runs(launch):
    """Runs that have each sent three spans and still wait for their turn's span and their root."""
    agent = traffic.Agent()
    unfinished = [span for _ in range(1000) for span in list(agent.run(5))[:3]]
    script = traffic.Script(list(traffic.in_requests(unfinished, 512)))
    with closing(Contender(launch, OVER_GRPC, senders=1)) as server:
        for _ in range(100):
            _send(server, script.take())
        server.drain()
        time.sleep(CHECKPOINT_SECONDS)
        yield "Peak memory, 100,000 live runs", f"{server.peak_memory_mib():.0f} MiB", "256 MiB"
        server.finish()


def long_run(launch):
    *turns, root = traffic.Agent().run(10_001)
    script = traffic.Script(list(traffic.in_requests(turns, 512)))
    same_run = {root.trace_id, root.span_id}
    readings = []
    with closing(Contender(launch, OVER_GRPC, senders=1)) as server:
        for sent in range(10_000, 1_000_001, 10_000):
            _send(server, script.take(keep=same_run))
            if sent % 250_000 == 0:
                time.sleep(CHECKPOINT_SECONDS)
                readings.append(f"{server.memory_mib():.0f}")
        _send(server, traffic.Script(list(traffic.in_requests([root], 1))).take(keep=same_run))
        server.finish()
    yield "Memory at each quarter of a 1,000,000-span run", f"{', '.join(readings)} MiB", "flat"


def apply(_launch):
    """Two sizes of each format, so that anything worse than linear shows."""
    script = traffic.Script(within_budget())
    formats = {
        "OTLP/JSON lines": lambda request: to_json(Signal.TRACES, request) + b"\n",
        "length-prefixed protobuf": lambda request: len(request).to_bytes(4) + request,
    }
    with TemporaryDirectory(prefix="gapline-bench-") as folder:
        source, output = Path(folder, "input"), Path(folder, "output.jsonl")
        for name, record in formats.items():
            source.write_bytes(b"")
            for megabytes in (25, 100):
                with source.open("ab") as file:
                    while file.tell() < megabytes * 10**6:
                        file.writelines(map(record, script.take().requests))
                output.unlink(missing_ok=True)
                _, cpu_seconds = _run("apply", source, "-o", output)
                speed = source.stat().st_size / 10**6 / cpu_seconds
                label = f"`apply`, {megabytes} MB of {name} to OTLP/JSON lines"
                yield label, f"{speed:.0f} MB per CPU-second", "linear"


def _send(server, take):
    server.send([take.requests], take.span_ids, events=len(take.span_ids))


def _run(*arguments):
    """Wall and CPU seconds of one gapline command."""
    start, before = time.perf_counter(), os.times()
    subprocess.run([GAPLINE, *arguments], check=True, capture_output=True)
    after = os.times()
    user = after.children_user - before.children_user
    return time.perf_counter() - start, user + after.children_system - before.children_system


MEASURES = {"start-up": start_up, "live-runs": live_runs, "long-run": long_run, "apply": apply}
