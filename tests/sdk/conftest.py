import os

import pytest

from tests.support.in_process import App


@pytest.fixture(autouse=True)
def no_inherited_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OTEL_", "GAPLINE_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def start():
    """Starts applications, and shuts them down after the test."""
    apps = []

    def start(*arguments, **options):
        apps.append(App(*arguments, **options))
        return apps[-1]

    yield start
    for app in apps:
        app.processor.shutdown(100)
