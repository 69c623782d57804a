"""Whole-process CPU of BudgetSpanProcessor over that of BatchSpanProcessor.

    python -m benchmarks.sdk_overhead [--rounds N] [--scale X] [--protocol grpc|http] [ROW]...

The two take turns, each in a fresh process with the standard OTLP exporter. A turn counts only if
the sink confirms that every event arrived or was receipted as omitted by the budget.
"""

import argparse
import resource
import subprocess
import sys
from statistics import median
from typing import NamedTuple

from benchmarks.sdk_agent import TRAFFIC
from benchmarks.side_by_side.sink import Sink
from tests.support.programs import ROOT
from tests.support.server import clean_environment


class Turn(NamedTuple):
    seconds: float
    start_up: float
    forwarded_share: float


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def take_turn(processor, row, sink, options):
    command = [sys.executable, "-m", "benchmarks.sdk_agent", processor, row]
    command += [options.protocol, sink.address, str(options.scale)]
    before = children_cpu()
    events, start_up = subprocess.check_output(command, cwd=ROOT, env=clean_environment()).split()
    seconds, arrivals = children_cpu() - before, sink.arrivals()
    accounted = arrivals.forwarded_events + arrivals.receipted_events
    if accounted != int(events) or len(set(arrivals.span_ids)) != len(arrivals.span_ids):
        sys.exit(f"{row}, {processor}: {int(events)} events recorded, {accounted} accounted for")
    return Turn(seconds, float(start_up), arrivals.forwarded_events / accounted)


def measure(row, sink, options):
    pairs = []
    for number in range(options.rounds):
        order = ("stock", "gapline") if number % 2 else ("gapline", "stock")
        turns = {processor: take_turn(processor, row, sink, options) for processor in order}
        pairs.append((turns["gapline"], turns["stock"]))
    whole = [ours.seconds / stock.seconds for ours, stock in pairs]
    running = [(o.seconds - o.start_up) / (s.seconds - s.start_up) for o, s in pairs]
    cells = (
        row,
        f"{median(whole):.2f} ({min(whole):.2f} to {max(whole):.2f})",
        TRAFFIC[row].target or "",
        f"{median(running):.2f}",
        f"{median(stock.seconds for _, stock in pairs):.1f} s",
        f"{median(ours.start_up - stock.start_up for ours, stock in pairs):.2f} s",
        f"{pairs[0][0].forwarded_share:.0%}",
    )
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(TRAFFIC))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of runs")
    parser.add_argument("--protocol", choices=["grpc", "http"], default="http")
    options = parser.parse_args()
    if unknown := set(options.rows) - TRAFFIC.keys():
        parser.error(f"no row {', '.join(unknown)}. The rows are {', '.join(TRAFFIC)}")

    print("| Traffic | CPU ratio | Target | Less start-up | Stock CPU | Extra start-up | Sent |")
    print("| --- " * 7 + "|")
    sink = Sink(options.protocol)
    try:
        for row in options.rows or TRAFFIC:
            measure(row, sink, options)
    finally:
        sink.close()


if __name__ == "__main__":
    main()
