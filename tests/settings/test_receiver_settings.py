import pytest

from gapline.errors import SettingsError
from gapline.settings.load import load_settings
from gapline.settings.receivers import Address


def receivers(**keys):
    return load_settings(None, {f"receivers.{key}": keys[key] for key in keys}).receivers


def test_listeners_default_to_loopback():
    listeners = [str(getattr(receivers(), name)) for name in ("grpc", "http", "admin")]
    assert listeners == ["127.0.0.1:4317", "127.0.0.1:4318", "127.0.0.1:13133"]


@pytest.mark.parametrize(
    ("text", "address"),
    [("[::]:0", Address("::", 0)), ("my-host:80", Address("my-host", 80)), ("OFF", None)],
)
def test_a_listener_is_host_and_port_or_off(text, address):
    assert receivers(grpc=text).grpc == address


@pytest.mark.parametrize("text", ["4317", ":4317", "::1:4317", "host:65536", "http://host:1"])
def test_anything_else_is_refused_rather_than_guessed(text):
    with pytest.raises(SettingsError, match="write HOST:PORT"):
        receivers(grpc=text)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"grpc": "off", "http": "off"}, "both off"),
        ({"grpc": "127.0.0.1:4318"}, "two listeners are on 127.0.0.1:4318"),
        ({"max_bytes_in_flight": "1MiB"}, "too little for one request"),
        ({"max_request_bytes": "3GiB", "max_bytes_in_flight": "9GiB"}, "max_request_bytes is"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, says):
    with pytest.raises(SettingsError, match=says):
        receivers(**keys)


def test_a_token_loses_its_line_end_and_is_never_shown():
    settings = receivers(token="s3cret\n")
    assert settings.token.get_secret_value() == "s3cret"
    assert "s3cret" not in repr(settings)
