"""From settings and the environment to a destination."""

from pathlib import Path

import pytest

from gapline.errors import SettingsError
from gapline.exporters.destination import refuse_own_listener
from gapline.exporters.resolve import resolve_destination
from gapline.otlp.signals import Signal
from gapline.settings.export import ExportSettings


def resolve(to=None, signal=Signal.TRACES, env=None, **settings):
    environ = {f"OTEL_EXPORTER_OTLP_{key}": value for key, value in (env or {}).items()}
    return resolve_destination(ExportSettings(to=to, **settings), signal, environ)


@pytest.mark.parametrize(
    ("to", "shown"),
    [
        ("http://jaeger:4317", "http://jaeger:4317 (grpc)"),
        ("grpcs://tempo.test", "https://tempo.test:443 (grpc)"),
        ("localhost:4317", "http://localhost:4317 (grpc)"),
        ("tempo.test:4317", "https://tempo.test:4317 (grpc)"),
        ("[::1]:4318", "http://[::1]:4318/v1/logs (http/protobuf)"),
        (" HTTP://Jaeger:4318/ ", "http://jaeger:4318/v1/logs (http/protobuf)"),
        ("https://a.test/otel/v1/traces", "https://a.test:443/otel/v1/logs (http/protobuf)"),
        ("https://me:pass@a.test/otel?key=k", "https://a.test:443/otel/v1/logs (http/protobuf)"),
        ("out.jsonl", "out.logs.jsonl"),
        ("data/run.1.jsonl.gz", "data/run.1.logs.jsonl.gz"),
        ("out", "out.logs"),
        ("file:///data/my%20out.json", "/data/my out.logs.json"),
        ("/dev/null", "/dev/null"),
        ("-", "standard output"),
    ],
)
def test_where_logs_go(to, shown):
    assert str(resolve(to, Signal.LOGS)) == shown


def test_with_no_destination_there_is_a_file_to_announce():
    destination = resolve(env={"ENDPOINT": ""})
    assert (destination.path, destination.is_default) == (Path("gapline-out.jsonl"), True)
    assert not resolve("gapline-out.jsonl").is_default


def test_an_event_log_takes_traces_and_leaves_the_rest_beside_its_folder():
    assert resolve("/data/runs", format="events").event_log
    logs = resolve("/data/runs/", Signal.LOGS, format="events")
    assert (logs.path, logs.event_log) == (Path("/data/runs.logs.jsonl"), False)


def test_the_form_for_a_signal_wins_and_its_endpoint_is_used_unchanged():
    env = {
        "ENDPOINT": "http://all.test/base",
        "TRACES_ENDPOINT": "http://one.test/exactly",
        "HEADERS": "a=1",
        "TRACES_HEADERS": "B = x%20y+z== , c=,",
        "TRACES_PROTOCOL": "HTTP/JSON",
        "TIMEOUT": "2500",
        "TRACES_TIMEOUT": "0",
        "TRACES_COMPRESSION": "none",
    }
    traces, logs = resolve(env=env), resolve(signal=Signal.LOGS, env=env)
    assert str(traces) == "http://one.test:80/exactly (http/json)"
    assert (traces.headers, traces.timeout) == ({"b": "x y+z==", "c": ""}, None)
    assert str(logs) == "http://all.test:80/base/v1/logs (http/protobuf)"
    assert (logs.headers, logs.timeout) == ({"a": "1"}, 2.5)
    assert (traces.compression, logs.compression) == ("none", "gzip")


def test_settings_beat_the_environment():
    env = {"ENDPOINT": "http://a.test", "PROTOCOL": "grpc", "TIMEOUT": "900", "HEADERS": "a=1,b=2"}
    found = resolve(env=env, protocol="http/json", timeout="3s", headers={"A": "mine\n"})
    assert (found.protocol, found.timeout) == ("http/json", 3)
    assert found.headers == {"a": "mine", "b": "2"}


@pytest.mark.parametrize(
    ("to", "compression"),
    [("https://a.test", "gzip"), ("http://localhost:4318", "none"), ("a.test:4317", "none")],
)
def test_only_http_that_leaves_the_machine_is_compressed_by_default(to, compression):
    assert resolve(to).compression == compression


def test_insecure_counts_only_without_a_scheme():
    assert not resolve(env={"ENDPOINT": "a.test:4317", "INSECURE": "True"}).secure
    assert resolve(env={"ENDPOINT": "https://a.test:4317", "INSECURE": "true"}).secure


@pytest.mark.parametrize("signal", Signal)
@pytest.mark.parametrize("variable", ["ENDPOINT", "TRACES_ENDPOINT"])
@pytest.mark.parametrize("to", ["https://other.test", "http://vendor.test", "vendor.test:8443"])
def test_credentials_meant_for_another_endpoint_are_withheld(caplog, to, variable, signal):
    env = {variable: "https://vendor.test", "HEADERS": "key=s3cret", "PROTOCOL": "grpc"}
    found = resolve(to, signal, env)
    assert (found.headers, found.protocol) == ({}, "http/protobuf")
    assert "OTEL_EXPORTER_OTLP_HEADERS is not used" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize("endpoint", ["", "https://VENDOR.test:443/otel"])
def test_credentials_go_to_the_same_endpoint_or_when_none_is_named(endpoint):
    env = {"ENDPOINT": endpoint, "HEADERS": "key=s3cret"}
    assert resolve("https://vendor.test", env=env).headers == {"key": "s3cret"}


def test_nothing_printable_holds_a_credential():
    to = f"https://me:s3cret@a.test/ingest/{'s3cret' * 6}?k=s3cret"
    settings = ExportSettings(to=to, headers={"k": "s3cret"})
    found = resolve_destination(settings, Signal.TRACES, {})
    assert "s3cret" not in f"{found} {found!r} {settings} {settings!r}"


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"to": "ftp://me:s3cret@a.test"}, "export.to is not a usable URL"),
        ({"to": "http://me:s3cret/x@a.test"}, "export.to is not a usable URL"),
        ({"to": "http://me:1?s3cret@a.test"}, "export.to is not a usable URL"),
        ({"to": "http://a.test:99999"}, "port from 1 to 65535"),
        ({"to": "http:/a.test"}, "looks like a URL"),
        ({"to": "api.vendor.io/v1/traces"}, "looks like a URL"),
        ({"to": " "}, "export.to is empty"),
        ({"to": "http://a.test", "format": "events"}, "needs a folder"),
        ({"format": "events"}, "needs a folder"),
        ({"to": "http://a.test", "tls": {"ca_file": "ca.pem"}}, "not encrypted"),
        ({"to": "https://a.test", "tls": {"ca_file": "absent.pem"}}, "absent.pem"),
        ({"to": "https://a.test", "tls": {"cert_file": "cert.pem"}}, "go together"),
        ({"to": "http://a.test", "headers": {"k": "s3cret\r\nx: y"}}, "line break"),
        ({"to": "http://a.test", "headers": {"content-length": "1"}}, "sets itself"),
        ({"to": "http://a.test", "env": {"HEADERS": "a=1,Bearer s3cret"}}, "entry 2"),
        ({"to": "http://a.test", "env": {"HEADERS": "k: s3cret=="}}, "entry 1"),
        ({"to": "http://a.test", "env": {"TIMEOUT": "10s"}}, "milliseconds"),
        ({"to": "http://a.test", "env": {"TRACES_PROTOCOL": "thrift"}}, "TRACES_PROTOCOL"),
        ({"env": {"ENDPOINT": "http://"}}, "OTEL_EXPORTER_OTLP_ENDPOINT"),
    ],
)
def test_a_mistake_is_named_without_showing_secrets(given, named):
    with pytest.raises(SettingsError, match=named) as caught:
        resolve(**given)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("to", "listener"),
    [
        ("localhost", "127.0.0.1"),
        ("127.0.0.1", "localhost"),
        ("0.0.0.0", "127.0.0.1"),
        ("127.0.0.2", "0.0.0.0"),
        ("127.0.0.1", "::"),
        ("127.0.0.1", ""),
        ("[::ffff:127.0.0.1]", "127.0.0.1"),
        ("[::1]", "[::1]"),
    ],
)
def test_our_own_listener_is_refused_under_any_name(to, listener):
    with pytest.raises(SettingsError, match="own listener"):
        refuse_own_listener(resolve(f"http://{to}:4318"), [(listener, 4317), (listener, 4318)])


@pytest.mark.parametrize("to", ["http://localhost:14318", "http://127.0.0.2:4318", "out.jsonl"])
def test_a_neighbour_is_not_our_own_listener(to):
    assert refuse_own_listener(resolve(to), [("127.0.0.1", 4318)]) is None
