import pytest

from tests.export.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path).fill()
