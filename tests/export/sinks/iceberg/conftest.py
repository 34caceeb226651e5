import pytest

from tests.export.sinks.iceberg.destinations import Lake


@pytest.fixture
def lake(tmp_path):
    return Lake.local(tmp_path)


@pytest.fixture
def place(lake, tmp_path):
    return lake.destination(tmp_path)
