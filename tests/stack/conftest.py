import pytest

from tests.stack.lifecycle import running


@pytest.fixture(scope="session")
def stack():
    with running() as stack:
        yield stack
