"""Time the audit of large event logs against `json.loads` alone on the same lines.

    python benchmarks/audit_event_log.py [--events 1000000]

Each time is the least of three, in CPU seconds. The target is missed if the largest log takes over
1.5 times as long as `json.loads`, or 1 GiB, or ten times the input over fifteen times as long.
"""

import argparse
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from gapline.audit import audit

START_NANOS = 1_762_700_412 * 10**9
STEP_NANOS = 1_000_003


def as_decimal(nanos: int) -> str:
    return f"{nanos // 10**9}.{nanos % 10**9:09}"


def as_iso(nanos: int) -> str:
    return f'"{datetime.fromtimestamp(nanos // 10**9, UTC):%Y-%m-%dT%H:%M:%S}.{nanos % 10**9:09}Z"'


# How a timestamp is spelled, and whether the times are shuffled or only jittered.
CASES: dict[str, tuple[Callable[[int], str], bool]] = {
    "integer": (str, False),
    "decimal": (as_decimal, False),
    "iso": (as_iso, False),
    "integer-shuffled": (str, True),
    "decimal-shuffled": (as_decimal, True),
    "iso-shuffled": (as_iso, True),
}


def lines(events: int, case: str) -> Iterator[str]:
    spell, shuffled = CASES[case]
    jitter = random.Random(1).randrange
    for arrival in range(events):
        span, step = divmod(arrival, 4)
        event = ("span_start", "tool_call", "tool_result", "span_end")[step]
        parent = f'"{span // 8:016x}"' if span else "null"
        extra = ("", ', "tool": "grep"', ', "ok": true', "")[step]
        nanos = jitter(events * STEP_NANOS) if shuffled else (arrival + jitter(3)) * STEP_NANOS
        yield (
            f'{{"event": "{event}", "span_id": "{span:016x}", "parent_span_id": {parent}, '
            f'"ts": {spell(START_NANOS + nanos + jitter(1000))}{extra}}}\n'
        )


def measure(path: Path, events: int) -> tuple[float, float, float]:
    """CPU seconds of `json.loads`, CPU seconds of the audit, and peak MiB."""
    started = time.process_time()
    report = audit(path)
    auditing = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert (report["events"], report["verdict"]) == (events, "sound")
    assert report["inversions"]

    texts = path.read_text().splitlines()
    started = time.process_time()
    for text in texts:
        json.loads(text)
    parsing = time.process_time() - started
    return parsing, auditing, peak / (2**20 if sys.platform == "darwin" else 2**10)


def run(case: str, events: int) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.jsonl")
        with path.open("w") as file:
            file.writelines(lines(events, case))
        # A process for each trial, so that the peak is that trial's.
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
            trials = [pool.submit(measure, path, events).result() for _ in range(3)]
    parsing, auditing, peak = map(min, zip(*trials, strict=True))
    return parsing, auditing, peak


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the audit of large event logs.")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--case", choices=CASES, action="append")
    arguments = parser.parse_args()
    events = arguments.events // 40 * 40
    print(f"{'timestamps':<18}{'json.loads':>11}{'audit':>9}{'ratio':>7}{'peak':>10}{'x10':>6}")
    for case in arguments.case or CASES:
        _, tenth, _ = run(case, events // 10)
        parsing, auditing, peak = run(case, events)
        ratio, growth = auditing / parsing, auditing / tenth
        verdict = "missed" if ratio > 1.5 or peak > 1024 or growth > 15 else "met"
        print(
            f"{case:<18}{parsing:>9.2f} s{auditing:>7.2f} s{ratio:>7.2f}"
            f"{peak:>6.0f} MiB{growth:>6.1f}  {verdict}"
        )


if __name__ == "__main__":
    main()
