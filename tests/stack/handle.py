"""The running stack, as tests and benchmarks use it."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from tests.stack.databases import Database, scratch_database, system_database
from tests.stack.debezium import Connector, Encoding, connector_properties
from tests.stack.provision import CLASSPATH, program
from tests.stack.servers import HOST


def unique(stem: str = "t") -> str:
    """A name for a namespace, topic or subject that no other test uses."""
    return f"{stem}_{uuid.uuid4().hex[:10]}"


@dataclass(frozen=True)
class Stack:
    home: str
    """Holds each server's data and `server.log`, in a folder of the server's name."""
    ports: dict[str, int]
    pids: dict[str, int]
    catalog_port: int | None = None
    """SeaweedFS's second one, if that was started with the rest."""

    classpath = CLASSPATH
    program = staticmethod(program)

    @property
    def bootstrap(self) -> str:
        return f"{HOST}:{self.ports['kafka']}"

    @property
    def connect_url(self) -> str:
        return f"http://{HOST}:{self.ports['connect']}"

    @property
    def apicurio_url(self) -> str:
        return f"http://{HOST}:{self.ports['apicurio']}"

    @property
    def registry_url(self) -> str:
        """Apicurio's Confluent-compatible API."""
        return f"{self.apicurio_url}/apis/ccompat/v6"

    def settings(self, **sections) -> dict:
        """A config for this stack, as YAML would give it, in a namespace of its own."""
        return {
            "kafka": {"bootstrap.servers": self.bootstrap},
            # A request may queue behind other tests', and one that times out holds its table.
            "registry": {"url": self.registry_url, "timeout": 30},
            "namespace": unique("gk"),
            **sections,
        }

    def server(self, dialect: str) -> Database:
        """The system database of `mysql`, `mariadb` or `postgres`."""
        return system_database(dialect, self.ports[dialect])

    def database(self, dialect: str, name: str | None = None) -> AbstractContextManager[Database]:
        """An empty database, dropped on exit."""
        return scratch_database(self.server(dialect), name)

    @contextmanager
    def connector(
        self,
        database: Database,
        encoding: Encoding = "json",
        *,
        prefix: str | None = None,
        properties: dict | None = None,
    ) -> Iterator[Connector]:
        """A Debezium connector that has taken its snapshot and follows the log."""
        connector = Connector(self.connect_url, database, prefix or unique("src"))
        defaults = connector_properties(connector, encoding, self.bootstrap, self.apicurio_url)
        try:
            connector.create(defaults | (properties or {}))
            yield connector
        finally:
            connector.delete()
