import pytest

from tests.dap.client import Client


@pytest.fixture
def client():
    with Client(supportsInvalidatedEvent=True) as connected:
        yield connected
    assert connected.process.returncode == 0
