from importlib import import_module

import grpc
import pytest
import trustme
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from gapline.errors import SettingsError
from tests.support.receiving import one_span, read_to_end

TOKEN = "s3cret-t0ken"
both_transports = pytest.mark.parametrize("transport", ["grpc", "http"])


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pem")
    ours, other = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(folder / "ca")
    for name, authority in {"server": ours, "sender": ours, "stranger": other}.items():
        certificate = authority.issue_cert("127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        certificate.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder


@pytest.fixture
def tls(pem):
    return {"cert_file": pem / "server.crt", "key_file": pem / "server.key"}


@pytest.fixture
def delivers(monkeypatch):
    """Whether the Python exporter, set up by the standard variables, gets a span through."""
    for beats_the_exporters_own in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(beats_the_exporters_own, raising=False)

    def export(server, transport, scheme, timeout=10, **variables):
        variables["ENDPOINT"] = f"{scheme}://{server.addresses[transport]}"
        module = import_module(f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter")
        span = TracerProvider(shutdown_on_exit=False).get_tracer("agent").start_span("step")
        span.end()
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(value))
            exporter = module.OTLPSpanExporter(timeout=timeout)
        try:
            return exporter.export([span]) is SpanExportResult.SUCCESS
        finally:
            exporter.shutdown()

    return export


@both_transports
def test_only_the_right_token_is_let_in_and_none_is_logged(receive, delivers, transport, caplog):
    server = receive(token=TOKEN)
    wrong = ["", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}"]
    for header in wrong:
        assert not delivers(server, transport, "http", HEADERS=f"authorization={header}")
    assert not delivers(server, transport, "http")
    assert (server.admitted, server.counted(transport, "unauthenticated")) == ([], 6)

    assert delivers(server, transport, "http", HEADERS=f"authorization=bearer%20{TOKEN}")
    assert len(server.admitted) == 1
    assert TOKEN[:-1] not in caplog.text


def test_a_token_that_is_not_ascii_is_simply_wrong(receive):
    answer = receive(token=TOKEN).post(one_span(), {"Authorization": "Bearer \xff\xe9"})
    assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_a_stranger_is_refused_before_sending_a_body(receive):
    server = receive(token=TOKEN)
    assert server.begin_post(1000, "Expect: 100-continue").recv(100).startswith(b"HTTP/1.1 401")
    assert server.begin_export()[0].code() == grpc.StatusCode.UNAUTHENTICATED


@both_transports
def test_tls_serves_senders_that_trust_it_and_no_plain_text(receive, delivers, transport, tls, pem):
    server = receive(tls=tls)
    assert delivers(server, transport, "https", CERTIFICATE=pem / "ca")
    assert not delivers(server, transport, "http", timeout=0.5)
    assert len(server.admitted) == 1


@both_transports
def test_mutual_tls_needs_a_certificate_from_the_authority(receive, delivers, transport, tls, pem):
    server = receive(tls=tls | {"client_ca_file": pem / "ca"})

    def as_(name):
        return {"CLIENT_CERTIFICATE": pem / f"{name}.crt", "CLIENT_KEY": pem / f"{name}.key"}

    assert not delivers(server, transport, "https", 0.5, CERTIFICATE=pem / "ca")
    assert not delivers(server, transport, "https", 0.5, CERTIFICATE=pem / "ca", **as_("stranger"))
    assert delivers(server, transport, "https", CERTIFICATE=pem / "ca", **as_("sender"))
    assert len(server.admitted) == 1


@both_transports
def test_a_handshake_that_never_starts_is_closed(receive, transport, tls):
    assert read_to_end(receive(tls=tls, read_timeout=0.3).connect(transport)) == b""


def test_stalled_handshakes_count_as_connections_and_give_way(receive, delivers, tls, pem):
    server = receive(tls=tls, max_connections=2)
    oldest, _ = server.connect(), server.connect()
    assert delivers(server, "http", "https", CERTIFICATE=pem / "ca")
    assert read_to_end(oldest) == b""


@pytest.mark.parametrize(
    ("key", "file", "says"),
    [
        ("cert_file", "absent", "cert_file: cannot read .*absent: No such file"),
        ("cert_file", "server.key", "Set cert_file to a PEM certificate"),
        ("key_file", "sender.key", "its own PEM private key"),
        ("client_ca_file", "server.key", "client_ca_file: .* holds no certificate"),
    ],
)
def test_a_bad_certificate_stops_the_start_and_names_the_fix(receive, tls, pem, key, file, says):
    with pytest.raises(SettingsError, match=says):
        receive(tls=tls | {key: pem / file})
