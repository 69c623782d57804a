import contextlib

import pytest

from tests.support.backend import Backend
from tests.support.server import Server


@pytest.fixture
def backend():
    with Backend() as running:
        yield running


@pytest.fixture
def serve(tmp_path, backend):
    """Starts gapline in front of `backend`, with these settings and quick retries."""

    def start(env=None, export=None, **settings):
        settings["export"] = {"retry": {"initial_interval": 0.01, "max_interval": 0.1}}
        settings["export"] |= export or {}
        server = Server(tmp_path, "--to", backend.url, settings=settings, env=env)
        return running.enter_context(server)

    with contextlib.ExitStack() as running:
        yield start
