"""A MongoDB replica set of one member, with passwords. It runs only for the block that asks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pymongo import MongoClient
from pymongo.database import Database
from pymongo.errors import ConnectionFailure

from tests.stack.handle import unique
from tests.stack.provision import program, provision
from tests.stack.servers import HOST, Server, free_port

PASSWORD = "dummy-password"
_OPTIONS = {
    "directConnection": True,
    "uuidRepresentation": "standard",
    "datetime_conversion": "DATETIME_AUTO",
}


@dataclass(frozen=True)
class Mongo:
    port: int
    client: MongoClient
    """As the administrator."""

    def url(self, database: Database) -> str:
        """As a user who may read that database, and do nothing else."""
        return f"mongodb://reader:{PASSWORD}@{HOST}:{self.port}/{database.name}"

    def database(self) -> Database:
        """An empty one, which goes with the server."""
        database = self.client[unique("db")]
        database.command("createUser", "reader", pwd=PASSWORD, roles=["read"])
        return database


@contextmanager
def running_mongodb(cache_gb: float = 0.25) -> Iterator[Mongo]:
    provision()
    port = free_port()
    with TemporaryDirectory(prefix="gatekeeper-mongodb-") as home:
        server = _start(Path(home), port, cache_gb)
        try:
            _initiate(server, port)
            with MongoClient(HOST, port, username="root", password=PASSWORD, **_OPTIONS) as client:
                yield Mongo(port, client)
        finally:
            server.stop()


def _start(home, port, cache_gb):
    (key := home / "key").touch(mode=0o600)
    key.write_text("dummykey")
    options = {
        "dbpath": home,
        "bind_ip": HOST,
        "port": port,
        "replSet": "stack",
        "keyFile": key,
        "oplogSize": 100,
        "wiredTigerCacheSizeGB": cache_gb,
    }
    # Test commands include the failpoints, by which a test has the server drop a connection.
    parameters = ("diagnosticDataCollectionEnabled=false", "enableTestCommands=1")
    flags = [f"--{name}={value}" for name, value in options.items()]
    flags += [f"--setParameter={parameter}" for parameter in parameters]
    return Server(home, [program("mongod"), "--nounixsocket", *flags])


def _initiate(server, port):
    """Until it has a user, it lets a client on loopback make one."""
    with MongoClient(HOST, port, serverSelectionTimeoutMS=1000, **_OPTIONS) as client:

        def hello():
            try:
                return client.admin.command("hello")
            except ConnectionFailure:
                return {}

        server.wait_ready(hello)
        members = [{"_id": 0, "host": f"{HOST}:{port}"}]
        client.admin.command("replSetInitiate", {"_id": "stack", "members": members})
        server.wait_ready(lambda: hello().get("isWritablePrimary"))
        client.admin.command("createUser", "root", pwd=PASSWORD, roles=["root"])
