import pytest
from hypothesis import HealthCheck, settings

from gatekeeper.stream.embedded import embedded_broker

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture
def embedded_kafka():
    """The config's `kafka` section for a broker of this test's own."""
    with embedded_broker() as kafka:
        yield kafka
