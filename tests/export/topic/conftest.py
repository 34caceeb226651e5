import pytest

from gatekeeper.config.sections import Config
from gatekeeper.gate.gate import Gate
from tests.export.topic.streams import Stream


@pytest.fixture
def stream(embedded_kafka, tmp_path):
    """The gate lets every change through, but those of the table `strict`.

    Its verdicts are local, since a worker on the embedded broker takes a second for each.
    """
    tables = {"*.strict": {"on_drift": "fail"}}
    settings = {"state_dir": tmp_path / "state", "policy": {"on_drift": "continue"}}
    config = Config.model_validate(settings | {"tables": tables})
    with Gate(config, "t") as gate:
        gate.config = config.but(kafka=embedded_kafka)
        yield Stream(gate, "t", tmp_path)
