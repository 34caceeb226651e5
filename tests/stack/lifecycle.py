"""Starts the whole stack, finds it again from another process, and stops it."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import httpx

from tests.stack.broker import Broker
from tests.stack.databases import DIALECTS, start_mariadb, start_mysql, start_postgres
from tests.stack.debezium import start_connect
from tests.stack.handle import Stack
from tests.stack.provision import TOOLS, java_21, provision
from tests.stack.seaweed import start_seaweed
from tests.stack.servers import HOST, Server, end, free_port, is_running, java

STATE = Path(__file__).parents[2] / ".stack"
_RECORD = STATE / "stack.json"

# A Popen that is collected while its process runs gives a warning, and warnings are errors.
_servers: dict[str, Server] = {}


def attach() -> Stack | None:
    """The stack that this clone left running, if all of it still runs."""
    stack = _recorded()
    if stack and stack.pids.keys() == stack.ports.keys():
        alive = (is_running(pid, Path(stack.home, name)) for name, pid in stack.pids.items())
        return stack if all(alive) else None
    return None


def up() -> Stack:
    """Installs what is missing, and starts a new stack in place of any earlier one."""
    down()
    provision()
    home = Path(tempfile.mkdtemp(prefix="gatekeeper-stack-"))
    home.chmod(0o711)  # PostgreSQL may run as another user.
    broker = Broker(home / "kafka")
    ports = {name: free_port() for name in (*DIALECTS, "apicurio", "connect", "seaweed")}
    ports["kafka"] = int(broker.bootstrap.split(":")[1])
    stack = Stack(str(home), ports, pids={}, catalog_port=free_port())
    try:
        _record(stack)
        _start(stack, broker)
    except BaseException:
        broker.kill()
        down()
        raise
    return stack


def down() -> None:
    if stack := _recorded():
        for name, pid in stack.pids.items():
            end(pid, Path(stack.home, name))
        while _servers:
            _servers.popitem()[1].process.wait()
        shutil.rmtree(stack.home, ignore_errors=True)
        _RECORD.unlink()


@contextmanager
def running() -> Iterator[Stack]:
    """The stack that is up already, which is left so; or else a new one, for this block."""
    if stack := attach():
        yield stack
        return
    stack = up()
    try:
        yield stack
    finally:
        down()


@contextmanager
def apicurio_3(home: Path) -> Iterator[int]:
    """One of this block's own, since few tests need it. Yields its port."""
    port, management = free_port(), free_port()
    settings = {
        "java.io.tmpdir": home,
        "quarkus.http.host": HOST,
        "quarkus.http.port": port,
        "quarkus.management.host": HOST,
        "quarkus.management.port": management,
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    options += ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"]
    _, *arguments = java(512, *options, "-jar", TOOLS / "apicurio-3/quarkus-run.jar")
    server = Server(home, [java_21(), *arguments])
    try:
        server.wait_ready(lambda: _answers(f"http://{HOST}:{port}/apis/ccompat/v7/subjects"))
        yield port
    finally:
        server.stop()


def _start(stack, broker):
    def keep(name, server):
        _servers[name] = server
        stack.pids[name] = server.process.pid
        _record(stack)

    def launch(name, start, *arguments):
        home = Path(stack.home, name)
        home.mkdir()
        keep(name, start(home, stack.ports[name], *arguments))

    launch("seaweed", start_seaweed, stack.catalog_port)  # Its few tests wait for it themselves.
    launch("apicurio", _start_apicurio)
    broker.start()
    keep("kafka", broker.server)
    launch("connect", start_connect, stack.bootstrap)
    launch("mysql", start_mysql)
    launch("mariadb", start_mariadb)
    launch("postgres", start_postgres)
    for dialect in DIALECTS:
        _servers[dialect].wait_ready(stack.server(dialect).answers)
    _servers["apicurio"].wait_ready(lambda: _answers(f"{stack.registry_url}/subjects"))
    _servers["connect"].wait_ready(lambda: _answers(f"{stack.connect_url}/connectors"))


def _start_apicurio(home, port):
    (jar,) = (TOOLS / "apicurio").rglob("*-runner.jar")
    options = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={port}"]
    # Its in-memory store locks up for many seconds when two registrations overlap.
    options.append("-Dquarkus.thread-pool.max-threads=1")
    return Server(home, java(1024, f"-Djava.io.tmpdir={home}", *options, "-jar", jar))


def _answers(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False


def _record(stack):
    STATE.mkdir(exist_ok=True)
    _RECORD.write_text(json.dumps(asdict(stack), indent=2))


def _recorded():
    return Stack(**json.loads(_RECORD.read_text())) if _RECORD.exists() else None
