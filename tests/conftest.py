import logging

import pytest
from hypothesis import HealthCheck, settings

from gatekeeper.cli import logs
from gatekeeper.kafka.embedded import embedded_broker

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _logging_as_it_was():
    """A command run in this process points the logs at a stream that closes with its test."""
    handlers, level = logging.root.handlers.copy(), logging.root.level
    libraries = {logger: logger.level for logger in map(logging.getLogger, logs._QUIET)}
    yield
    logging.root.handlers[:] = handlers
    logging.root.setLevel(level)
    for logger, level in libraries.items():
        logger.setLevel(level)


@pytest.fixture
def embedded_kafka():
    """The config's `kafka` section for a broker of this test's own."""
    with embedded_broker() as kafka:
        yield kafka
