"""What still flows while the registry is down."""

import time
from contextlib import closing, suppress

from gatekeeper.cdc.framing import SchemaRef
from gatekeeper.model.errors import Unavailable
from gatekeeper.model.terms import Level
from gatekeeper.registry.cache import SchemaCache
from gatekeeper.registry.embedded import Embedded
from gatekeeper.registry.protocol import Registry
from tests.registry.serving import record
from tests.stack.servers import wait_until


def test_with_no_contexts_a_known_id_is_read_on_a_new_topic_in_an_outage(tmp_path, monkeypatch):
    def read(topic):
        schemas.begin(arrived_at=time.monotonic())
        with suppress(Unavailable):
            return schemas(SchemaRef(str(number), topic))

    def refuse(_):
        raise Unavailable("the registry is down")

    monkeypatch.setattr("gatekeeper.registry.cache.PATIENCE", 0)
    endpoint = Embedded(tmp_path / "registry.sqlite", Level.NONE)
    with Registry(endpoint) as registry, closing(SchemaCache(registry)) as schemas:
        (number,) = {registry.register(f"{t}-value", record(id="long")).id for t in "ab"}
        text = wait_until(lambda: read("a"), "the schema")
        monkeypatch.setattr(endpoint, "send", refuse)
        assert read("b") == text
