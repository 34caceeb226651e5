"""Snapshots and aborts, on SQLite and without a server."""

import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydantic import SecretStr

from gatekeeper.databases.connect import connect
from gatekeeper.databases.session import NoSuchTable, Query, Table
from gatekeeper.databases.watchdog import Aborted
from gatekeeper.export.source import Connections
from gatekeeper.model.errors import InputError, Unavailable

T, GONE, QUERY = Table(None, "t"), Table(None, "gone"), Query("SELECT id FROM t")
ENDLESS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"


@pytest.fixture
def writer(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (id int); INSERT INTO t VALUES (1)"
        )
        yield connection


@pytest.fixture
def url(writer, tmp_path):
    return SecretStr(f"sqlite:///{tmp_path}/shop.db")


def ids(connections, relation):
    with connections.session() as session, session.holding(relation) as described:
        batches = session.batches(relation, described.shape.columns, "1 = 1")
        return [value for batch in batches for value in batch["id"].to_pylist()]


def test_a_snapshot_outlasts_ddl_and_a_table_that_fails(writer, url):
    with closing(Connections(url)) as connections:
        with connections.snapshot([T, GONE, QUERY]):
            writer.executescript("DROP TABLE t; CREATE TABLE t (id int); INSERT INTO t VALUES (2)")
            with pytest.raises(NoSuchTable):
                ids(connections, GONE)
            assert [ids(connections, relation) for relation in (QUERY, T, QUERY)] == [[1]] * 3
        assert ids(connections, T) == [2]


def test_an_abort_ends_a_statement_and_later_work_goes_on(url):
    begun = threading.Event()

    def endless():
        with connections.session() as session:
            begun.set()
            session.rows(ENDLESS)

    with closing(Connections(url, retry_for=600)) as connections, ThreadPoolExecutor() as pool:
        running = pool.submit(connections.reconnecting, endless)
        begun.wait()
        connections.abort()
        assert isinstance(running.exception(), Aborted)
        assert ids(connections, T) == [1]


def test_an_abort_ends_the_wait_for_a_server_that_never_greets():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        port = server.getsockname()[1]
        connections = Connections(SecretStr(f"mysql://reader@127.0.0.1:{port}"), retry_for=600)
        running = pool.submit(connections.reconnecting, lambda: ids(connections, T))
        with server.accept()[0]:
            connections.abort()
            assert isinstance(running.exception(), Aborted)


def test_with_no_time_to_retry_in_the_first_failure_is_raised():
    failures = [Unavailable("second"), Unavailable("first")]

    def work():
        raise failures.pop()

    with pytest.raises(Unavailable, match="first"):
        Connections(None, retry_for=0).reconnecting(work)


def test_a_key_that_is_no_blob_is_not_quoted(url):
    with connect(url) as session, pytest.raises(InputError) as raised:
        session.rows("SELECT 1 FROM t WHERE id > X'hunter2'")
    assert "hunter2" not in str(raised.value)
