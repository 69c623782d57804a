"""The Dockerfile, the compose file and the Kubernetes example, without a container engine.

Each container's own command, variables and mounts run as a plain process. Only addresses and
paths are replaced, by free loopback ports and temporary folders.
"""

import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest
import yaml

from tests.support import programs
from tests.support.backend import ACCEPT, UNAVAILABLE, Backend, always
from tests.support.ledger import Delivery
from tests.support.peers import ask_jaeger
from tests.support.programs import ROOT, answers_ok, free_address, is_listening
from tests.support.promises import by_trace
from tests.support.server import clean_environment

pytestmark = pytest.mark.interop

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
PULLED_IMAGES = {
    "otel/opentelemetry-collector:0.165.0": programs.COLLECTOR,
    "jaegertracing/jaeger:2.12.0": programs.JAEGER,  # the Go module's v1.75.0
}


def instruction(name):
    """The JSON list that ends one of the Dockerfile's instructions."""
    return json.loads(re.search(rf"^{name} .*?(\[.*\])$", DOCKERFILE, re.MULTILINE)[1])


class Network:
    """Gives each host's port a free port on loopback."""

    def __init__(self):
        self.addresses = defaultdict(free_address)

    def localise(self, text, host, mounts):
        def replace(match):
            is_own = match[1] in ("0.0.0.0", "127.0.0.1")
            return self.addresses[host if is_own else match[1], int(match[2])]

        text = re.sub(r"([\w.-]+):(\d{4,5})\b", replace, text)
        for target, source in mounts.items():
            text = text.replace(target, str(source))
        return text


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The bin folder of a new installed from only what the Dockerfile copies."""
    folder = tmp_path_factory.mktemp("image")
    source = folder / "source"
    source.mkdir()
    let_in = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for line in re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE):
        for name in line.split():
            assert name in let_in
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", source], check=True)
    return folder / "venv/bin"


@pytest.fixture(scope="module")
def services():
    """The compose file as Compose itself reads it, which fails if it is not valid."""
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    output = subprocess.check_output([*compose, "config", "--format=json"], cwd=ROOT)
    return json.loads(output)["services"]


def test_compose_publishes_ports_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}


def test_the_compose_stack_takes_the_demo_agents_run_to_jaeger(peers, services, image, tmp_path):
    network = Network()
    entrypoint = [image / word for word in instruction("ENTRYPOINT")]
    probe, *probe_arguments = instruction("HEALTHCHECK")
    probe = [image / probe, *(network.localise(w, "gapline", {}) for w in probe_arguments)]

    def healthy():
        return subprocess.run(probe, capture_output=True).returncode == 0

    assert not healthy()
    running = []
    needs = {name: service.get("depends_on", {}) for name, service in services.items()}
    for name in TopologicalSorter(needs).static_order():
        service = services[name]
        mounts = {
            mount["target"]: tmp_path / mount["source"] for mount in service.get("volumes", [])
        }
        command = entrypoint if "build" in service else [PULLED_IMAGES[service["image"]]]
        words = service["command"] or instruction("CMD")
        command = [*command, *(network.localise(word, name, mounts) for word in words)]
        variables = {
            key: network.localise(value, name, mounts)
            for key, value in service.get("environment", {}).items()
        }
        published = [network.addresses[name, port["target"]] for port in service.get("ports", [])]

        def listening(published=published):
            return all(map(is_listening, published))

        if name == "agent":
            subprocess.run(command, env=clean_environment(**variables), cwd=tmp_path, check=True)
        else:
            ready = healthy if name == "gapline" else listening
            running.append(peers.start(command, ready=ready, variables=variables))
            assert listening()

    # `docker compose stop`, as far as Jaeger.
    for program in reversed(running[1:]):
        program.stop()

    ui = network.addresses["jaeger", 16686]
    [service_name] = ask_jaeger(ui, "services")
    traces = ask_jaeger(ui, f"traces?service={service_name}&operation=gap_receipt&start=1")
    assert traces
    for trace in traces:
        assert sum(not span["references"] for span in trace["spans"]) == 1
        assert not any(span["warnings"] for span in trace["spans"])
    assert any((tmp_path / "gapline-state").iterdir())


@pytest.fixture(scope="module")
def job():
    return yaml.safe_load((ROOT / "deploy/kubernetes/sidecar.yaml").read_text())


@pytest.mark.parametrize("version", ["1.29", "1.37"])
def test_the_kubernetes_example_fits_the_api_schema(job, version):
    # Imported here because the plain test suite collects this file without it.
    from kubernetes_validate import validate

    assert validate(job, version, strict=True) == version


def test_the_sidecar_delivers_everything_between_the_agents_exit_and_its_own(
    peers, back_end, job, image, tmp_path
):
    pod = job["spec"]["template"]["spec"]
    [sidecar], [agent] = pod["initContainers"], pod["containers"]
    assert sidecar["restartPolicy"] == "Always"
    network = Network()
    network.addresses["jaeger", 4317] = back_end.url.removeprefix("http://")
    mounts = {mount["mountPath"]: tmp_path / mount["name"] for mount in sidecar["volumeMounts"]}

    def command(container):
        words = (network.localise(word, "pod", mounts) for word in container["args"])
        return [image / "gapline", *words]

    def passes(probe):
        request = sidecar[probe]["httpGet"]
        return answers_ok(f"http://{network.addresses['pod', request['port']]}{request['path']}")

    # The back end takes nothing until shutdown has begun, so all of the run depends on the drain.
    back_end.rule = always(UNAVAILABLE)
    gapline = peers.start(
        command(sidecar),
        ready=lambda: passes("startupProbe"),
        variables={v["name"]: network.localise(v["value"], "pod", {}) for v in sidecar["env"]},
    )
    subprocess.run(command(agent), env=clean_environment(), cwd=tmp_path, check=True)
    assert passes("livenessProbe")
    back_end.rule = lambda _: UNAVAILABLE if passes("startupProbe") else ACCEPT
    gapline.stop(timeout=pod["terminationGracePeriodSeconds"])

    with Backend("http/protobuf") as direct:
        demo = [image / "gapline", "demo", f"--to={direct.url}"]
        subprocess.run(demo, env=clean_environment(), cwd=tmp_path, check=True)
    delivered, unbudgeted = (
        sorted(Delivery(run).events_accounted for run in by_trace(each.spans()).values())
        for each in (back_end, direct)
    )
    assert delivered == unbudgeted != []
