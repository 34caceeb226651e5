"""Exports through restarts, stalls and signals, and from a hot standby, on private servers."""

import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from gatekeeper.databases import watchdog
from gatekeeper.databases.connect import connect
from gatekeeper.databases.session import Query
from gatekeeper.export.progress import Committed
from gatekeeper.model.errors import InputError, Unavailable
from tests.stack.databases import Database, start_postgres
from tests.stack.handle import unique
from tests.stack.proxy import Proxy
from tests.stack.servers import Server, free_port, wait_until
from tests.stack.test_export_sources import create_every_type, create_orders, export

pytestmark = pytest.mark.stack


class Cluster:
    """A PostgreSQL of this file's own, which may be stopped."""

    def __init__(self, home):
        self.db = Database("postgres", free_port(), "postgres")
        self.data = home / "data"
        self.server = start_postgres(home, self.db.port)
        self._command = self.server.process.args
        self.server.wait_ready(self.db.answers)

    def stop(self):
        self.server.stop(signal.SIGINT)

    def start(self, *options):
        owner = self.data.stat()
        account = {"user": owner.st_uid, "group": owner.st_gid}
        self.server = Server(self.data.parent, [*self._command, *options], **account)

    @contextmanager
    def standby(self, *options):
        """The same data, in recovery until the block ends."""
        self.stop()
        (self.data / "standby.signal").touch()
        self.start(*options)
        try:
            yield
        finally:
            self.stop()
            (self.data / "standby.signal").unlink()
            self.start()
            self.server.wait_ready(self.db.answers)


@pytest.fixture(scope="module")
def running_cluster(stack):
    home = Path(tempfile.mkdtemp(prefix="gatekeeper-cluster-"))  # Its user must reach it.
    cluster = Cluster(home)
    yield cluster
    cluster.server.stop(signal.SIGQUIT)
    shutil.rmtree(home)


@pytest.fixture
def cluster(running_cluster):
    running_cluster.db.execute("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
    return running_cluster


def after_chunk(number, action):
    def on_progress(event):
        if isinstance(event, Committed) and event.done == number:
            action()

    return on_progress


def test_a_restart_is_ridden_out_and_no_key_is_logged(cluster, tmp_path, caplog):
    cluster.db.execute(
        "CREATE TABLE t (id text PRIMARY KEY)",
        "INSERT INTO t SELECT 'hunter' || n FROM generate_series(1, 6) n",
    )

    def outage():
        wait_until(lambda: "refused" in caplog.text, "a refused connection")
        with cluster.standby("--hot_standby=off"):
            wait_until(lambda: "the database system is" in caplog.text, "a refusal in recovery")

    with ThreadPoolExecutor() as pool:
        outages = []
        stop = after_chunk(1, lambda: (cluster.stop(), outages.append(pool.submit(outage))))
        settings = {"cursor": "id", "chunk": {"size": 2}, "retry_for": 120}
        assert len(export(cluster.db, tmp_path, on_progress=stop, **settings)) == 6
        outages[0].result()
    assert "hunter" not in caplog.text


def test_a_wrong_password_is_not_tried_again(cluster, tmp_path, caplog):
    rules = cluster.data / "pg_hba.conf"
    rules.write_text(f"host all guest all scram-sha-256\n{rules.read_text()}")
    cluster.db.execute("CREATE ROLE guest LOGIN PASSWORD 'right'", "SELECT pg_reload_conf()")
    # The first address does not answer, as when `localhost` is tried over IPv6 first.
    port = cluster.db.port
    url = f"postgresql://guest:hunter2@/postgres?host=127.0.0.1,127.0.0.1&port={free_port()},{port}"

    def is_refused():
        try:
            connect(url).close()
        except InputError:
            return True

    wait_until(is_refused, "the rules to be read")
    with pytest.raises(InputError, match="password authentication failed"):
        export(cluster.db, tmp_path, url=url)
    assert "retrying" not in caplog.text


def test_a_query_runs_on_a_standby_in_the_shape_that_it_has_on_the_primary(cluster, tmp_path):
    db, query = cluster.db, "SELECT * FROM t"
    create_every_type(db)

    def shape():
        with connect(db.url) as session, session.holding(Query(query)) as described:
            return described.shape.model_dump()

    on_primary = shape(), export(db, tmp_path, query=query)
    with cluster.standby():
        cluster.server.wait_ready(db.answers)
        assert db.execute("SELECT pg_is_in_recovery()") == [(True,)]
        assert (shape(), export(db, tmp_path, query=query, snapshot=True)) == on_primary
        assert len(export(db, tmp_path / "table", snapshot=True)) == 2


@pytest.mark.parametrize("dialect", ["mysql", "mariadb"])
def test_a_query_needs_no_grant_but_select(stack, tmp_path, dialect):
    with stack.database(dialect) as db:
        create_orders(db)
        user = unique("reader").replace("-", "_")
        account = f"{user}@localhost"
        db.execute(f"CREATE USER {account}", f"GRANT SELECT ON t TO {account}")
        try:
            url = db.url.replace("root@", f"{user}@")
            assert len(export(db, tmp_path, url=url, query="SELECT * FROM t", snapshot=True)) == 10
        finally:
            db.execute(f"DROP USER {account}")


def test_a_stalled_chunk_is_read_again_unless_it_is_of_a_snapshot(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE", 2.0)
    create_orders(cluster.db)
    with Proxy(cluster.db.port) as proxy:
        db = replace(cluster.db, port=proxy.port)
        settings = {"chunk": {"size": 2}, "on_progress": after_chunk(2, proxy.freeze)}
        assert len(export(db, tmp_path, **settings)) == 10
        with pytest.raises(Unavailable, match="the snapshot was lost"):
            export(db, tmp_path, snapshot=True, **settings)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_run_whose_chunks_are_blocked(cluster, tmp_path, how):
    """With SIGINT nothing gets through any more. With SIGTERM the server can still be reached."""
    db = cluster.db
    create_orders(db)
    # As it is stable, planning reads the keys without it.
    db.execute(
        "CREATE FUNCTION slowly(int) RETURNS int STABLE RETURN (SELECT 1 FROM pg_sleep(600))"
    )
    sleepers = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with Proxy(db.port) as proxy:
        slow = {
            "url": replace(db, port=proxy.port).url,
            "query": "SELECT id, slowly(id) AS v FROM t",
            "chunk": {"column": "id", "size": 2},
            "parallel": 2,
            "to": "out",
        }
        (tmp_path / "config.yaml").write_text(yaml.safe_dump({"exports": {"slow": slow}}))
        command = [Path(sys.executable).with_name("gatekeeper"), "export", "slow"]
        with subprocess.Popen([*command, "--config", "config.yaml"], cwd=tmp_path) as run:
            try:
                wait_until(lambda: len(db.execute(sleepers)) == 2, "both chunks to be read")
                proxy.freeze(new_ones=how is signal.SIGINT)
                run.send_signal(how)
                assert run.wait(60) == 128 + how
            finally:
                run.kill()
    # The server notices a closed connection, too, while its query runs.
    wait_until(lambda: not db.execute(sleepers), "the queries to end")
