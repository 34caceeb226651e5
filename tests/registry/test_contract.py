import pytest

from gatekeeper.config.sections import Config
from gatekeeper.registry.connect import open_registry
from tests.registry.contract import RegistryContract
from tests.registry.serving import connect, running_front


class TestEmbedded(RegistryContract):
    @pytest.fixture
    def registry(self, tmp_path):
        with open_registry(Config(state_dir=tmp_path)) as registry:
            yield registry


@pytest.fixture(scope="module")
def front_url(tmp_path_factory):
    # The contract is about the level alone.
    policy = {"on_drift": "continue"}
    with running_front(tmp_path_factory.mktemp("front"), policy=policy) as (url, _):
        yield url


class TestOverHttp(RegistryContract):
    @pytest.fixture
    def registry(self, front_url):
        with connect(front_url) as registry:
            yield registry
