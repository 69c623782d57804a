import pytest

from tests.support.backend import Backend
from tests.support.peers import Peers


@pytest.fixture
def peers(tmp_path):
    with Peers(tmp_path) as peers:
        yield peers


@pytest.fixture
def back_end():
    with Backend("grpc") as back_end:
        yield back_end
