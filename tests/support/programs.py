"""Other programs as child processes on loopback, for the interop tests and the benchmarks."""

import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import yaml

from tests.support.server import clean_environment

ROOT = Path(__file__).resolve().parents[2]
COLLECTOR = ROOT / "build" / "otelcol"
JAEGER = ROOT / "build" / "jaeger"

_handed_out = set()


def free_address():
    """A loopback HOST:PORT that nothing listens on and that no earlier call returned."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return f"127.0.0.1:{port}"


def is_listening(address):
    host, port = address.rsplit(":", 1)
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def answers_ok(url):
    try:
        with urllib.request.urlopen(url, timeout=2):
            return True
    except OSError:
        return False


def own_metrics_at(address):
    """The flag that moves a Collector's or Jaeger's own metrics off their fixed port."""
    host, port = address.rsplit(":", 1)
    reader = {"pull": {"exporter": {"prometheus": {"host": host, "port": int(port)}}}}
    return "--config=yaml:" + yaml.safe_dump({"service::telemetry::metrics::readers": [reader]})


class Program:
    """A server that is ready when `start` returns, and can be killed and started again."""

    def __init__(self, command, *, log, ready, variables=None):
        self._command = [str(word) for word in command]
        self._environment = clean_environment(**variables or {})
        self._ready = ready
        self.log = log

    def start(self, timeout=60):
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                self._command,
                cwd=self.log.parent,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + timeout
        while not self._ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{self._command[0]} did not start:\n{self.log.read_text()}")
            time.sleep(0.01)
        return self

    def stop(self, timeout=60):
        """Ask for an orderly shutdown, as Docker and Kubernetes do, and expect one."""
        self.process.send_signal(signal.SIGTERM)
        if code := self.process.wait(timeout):
            raise RuntimeError(f"{self._command[0]} exited with {code}:\n{self.log.read_text()}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()
