"""Time `gapline audit` on very many small runs, as a service's whole traffic has them.

    python benchmarks/audit_many_runs.py [--runs 200000]

The target for 200,000 bare one-span runs is 8 s of CPU and 400 MiB.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

START_NANOS = 1_762_700_412 * 10**9
SPANS_A_REQUEST = 500
REQUEST = {"http.request.method": "GET", "url.path": "/health", "http.response.status_code": 200}
TURN = {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]',
    "gen_ai.output.messages": '[{"role": "model", "parts": [{"type": "text", "content": "Hi"}]}]',
    "gen_ai.usage.input_tokens": 9,
    "gen_ai.usage.output_tokens": 2,
}
CASES: dict[str, dict[str, Any]] = {
    "bare": {},
    "requests through gapline": REQUEST | {"gap.ordinal": 1},
    "model turns": TURN,
}


def requests(runs: int, attributes: dict[str, Any]) -> Iterator[str]:
    ids = random.Random(1).randbytes
    pairs = [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in attributes.items()
    ]
    for first in range(0, runs, SPANS_A_REQUEST):
        spans = [
            {
                "traceId": ids(16).hex(),
                "spanId": ids(8).hex(),
                "name": "GET",
                "kind": 2,
                "startTimeUnixNano": str(START_NANOS + 1000 * number),
                "endTimeUnixNano": str(START_NANOS + 1000 * number + 900),
                "attributes": pairs,
            }
            for number in range(first, min(first + SPANS_A_REQUEST, runs))
        ]
        yield json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}) + "\n"


def measure(runs: int, attributes: dict[str, Any]) -> tuple[float, float, float, float]:
    """MiB of input, CPU seconds, peak MiB, and MiB of JSON report. The page is written too."""
    with tempfile.TemporaryDirectory() as folder:
        trace, report, page = (Path(folder, name) for name in ("trace", "report", "page"))
        with trace.open("w") as file:
            file.writelines(requests(runs, attributes))
        command = [sys.executable, "-m", "gapline.cli", "audit", trace, "--out", report]
        child = subprocess.Popen([*command, "--html", page], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        sizes = [path.stat().st_size / 2**20 for path in (trace, report)]
        return sizes[0], usage.ru_utime + usage.ru_stime, peak, sizes[1]


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the audit of very many small runs.")
    parser.add_argument("--runs", type=int, default=200_000)
    runs = parser.parse_args().runs
    print(f"{'one-span runs':<26}{'input':>9}{'CPU':>9}{'peak':>10}{'report':>10}")
    for case, attributes in CASES.items():
        size, seconds, peak, written = measure(runs, attributes)
        print(f"{case:<26}{size:>5.0f} MiB{seconds:>7.1f} s{peak:>6.0f} MiB{written:>6.0f} MiB")
        if case == "bare" and runs <= 200_000 and (seconds > 8 or peak > 400):
            print("  missed its target")


if __name__ == "__main__":
    main()
