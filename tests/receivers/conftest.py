from contextlib import ExitStack

import pytest

from tests.support.receiving import Receiving


@pytest.fixture
def receive():
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Receiving(**settings))


@pytest.fixture
def server(receive):
    return receive()
