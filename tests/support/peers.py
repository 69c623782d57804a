"""The real Collector and Jaeger, started from the shipped settings on free loopback ports."""

import json
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import yaml

from tests.support import programs
from tests.support.programs import Program, free_address
from tests.support.server import GAPLINE

CONFIG = programs.ROOT / "config"


@dataclass
class Peer:
    program: Program
    grpc: str
    http: str

    def url(self, protocol):
        return f"http://{self.grpc if protocol == 'grpc' else self.http}"


class Peers(ExitStack):
    """Starts programs, each in a folder of its own, and ends them all on exit."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def start(self, command, *, ready, variables=None):
        name = Path(command[0]).name
        if name != "gapline":
            command = [*command, programs.own_metrics_at(free_address())]
        log = Path(mkdtemp(prefix=f"{name}-", dir=self._folder), "log")
        # Printed last, so that pytest shows every program's log beside a failure.
        self.callback(lambda: print(f"--- {log}\n{log.read_text()[-3000:]}"))
        return self.enter_context(Program(command, log=log, ready=ready, variables=variables))

    def gapline(self, to, protocol="grpc"):
        grpc, http, admin = free_address(), free_address(), free_address()
        listeners = [f"--grpc={grpc}", f"--http={http}", f"--admin={admin}"]
        program = self.start(
            [GAPLINE, "serve", f"--to={to}", f"--protocol={protocol}", *listeners],
            ready=lambda: programs.answers_ok(f"http://{admin}/readyz"),
        )
        return Peer(program, grpc, http)

    def collector(self, name, changes=None, **variables):
        grpc, http = free_address(), free_address()
        command = [programs.COLLECTOR, f"--config={CONFIG / 'collector' / name}"]
        if changes:
            command.append(f"--config=yaml:{yaml.safe_dump(changes)}")
        program = self.start(
            command,
            ready=lambda: programs.is_listening(grpc) and programs.is_listening(http),
            variables={"LISTEN_GRPC": grpc, "LISTEN_HTTP": http} | variables,
        )
        return Peer(program, grpc, http)

    def jaeger(self):
        """`grpc` takes OTLP, and `http` is the UI and the query API."""
        grpc, ui = free_address(), free_address()
        program = self.start(
            [programs.JAEGER, f"--config={CONFIG / 'jaeger/in-memory.yaml'}"],
            ready=lambda: programs.is_listening(grpc) and programs.is_listening(ui),
            variables={"LISTEN_GRPC": grpc, "LISTEN_UI": ui, "LISTEN_QUERY_GRPC": free_address()},
        )
        return Peer(program, grpc, ui)


def ask_jaeger(address, path):
    """The `data` of an answer from the API behind Jaeger's UI. Empty when it finds nothing."""
    try:
        with urllib.request.urlopen(f"http://{address}/api/{path}", timeout=10) as answer:
            return json.load(answer)["data"] or []
    except urllib.error.HTTPError as error:
        if error.code != 404:
            raise
        return []


def stored_spans(address, trace_id):
    return [span for trace in ask_jaeger(address, f"traces/{trace_id}") for span in trace["spans"]]


def tags(stored_span):
    return {tag["key"]: tag["value"] for tag in stored_span["tags"]}


def audit(*arguments):
    """The exit code and the report of `gapline audit`."""
    done = subprocess.run([GAPLINE, "audit", *arguments], stdout=subprocess.PIPE)
    return done.returncode, json.loads(done.stdout)
