"""Connections that fall silent, are slow, are cut or are given up, on the real databases."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import pytest

from gatekeeper.databases import watchdog
from gatekeeper.databases.connect import connect
from gatekeeper.databases.mysql import activity as mysql_activity
from gatekeeper.databases.postgres import activity as postgres_activity
from gatekeeper.databases.session import DESERTED_SECONDS, NoSuchTable, Query, Table
from gatekeeper.databases.watchdog import Aborted, Stalled
from gatekeeper.model.errors import InputError, Unavailable
from tests.stack.databases import DIALECTS
from tests.stack.proxy import Proxy
from tests.stack.servers import wait_until

pytestmark = pytest.mark.stack

T = Table(None, "t")
# Far more than the sockets can buffer, so that the server is left waiting to write.
LONG = Query("SELECT repeat('x', 10000) AS v FROM t a, t b, t c")


@pytest.fixture(scope="module")
def databases(stack):
    rows = ", ".join(f"({n})" for n in range(40))
    with ExitStack() as made:
        found = {dialect: made.enter_context(stack.database(dialect)) for dialect in DIALECTS}
        for db in found.values():
            db.execute("CREATE TABLE t (id int PRIMARY KEY)", f"INSERT INTO t VALUES {rows}")
        yield found


@pytest.fixture(params=DIALECTS)
def db(request, databases):
    return databases[request.param]


@pytest.fixture
def on_each(databases, monkeypatch):
    """Runs a scenario on all the databases at once, with little patience."""
    monkeypatch.setattr(watchdog, "PATIENCE", 3.0)

    def run(*scenarios):
        with ThreadPoolExecutor(len(scenarios) * len(databases)) as pool:
            runs = [pool.submit(one, db) for one in scenarios for db in databases.values()]
        for one in runs:
            one.result()

    return run


def through(proxy, db):
    return connect(replace(db, port=proxy.port).url)


def sleeping(db, seconds):
    return f"SELECT 1 FROM (SELECT {'pg_' * (db.dialect == 'postgres')}sleep({seconds})) pause"


def await_sleeper(db):
    states = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
    if db.dialect == "postgres":
        return wait_until(lambda: db.execute(f"SELECT pid FROM {states}"), "a sleep")[0][0]
    states = "information_schema.processlist WHERE db = DATABASE() AND state = 'User sleep'"
    return wait_until(lambda: db.execute(f"SELECT id FROM {states}"), "a sleep")[0][0]


def lock_exclusively(db):
    if db.dialect == "postgres":
        db.execute("SET lock_timeout = '60s'", "BEGIN", "LOCK t", "ROLLBACK")
    else:
        db.execute("SET lock_wait_timeout = 60", "LOCK TABLES t WRITE")


def test_a_silent_connection_is_given_up_and_its_lock_released(on_each):
    def between_statements(db):
        with Proxy(db.port) as proxy, through(proxy, db) as session:
            with pytest.raises(Stalled), session.holding(T):
                proxy.freeze()
                session.rows("SELECT 1")
            lock_exclusively(db)

    def amid_rows(db):
        with Proxy(db.port) as proxy, through(proxy, db) as session:
            with pytest.raises(Stalled), session.holding(LONG) as described:
                for _ in session.batches(LONG, described.shape.columns, "1 = 1"):
                    proxy.freeze()
            lock_exclusively(db)

    def with_no_way_to_ask(db):
        with Proxy(db.port) as proxy, through(proxy, db) as session:
            proxy.freeze(new_ones=True)
            with pytest.raises(Stalled):
                session.rows("SELECT 1")

    def while_connecting(db):
        with Proxy(db.port) as proxy, pytest.raises(Unavailable):
            proxy.freeze(new_ones=True)
            through(proxy, db)

    on_each(between_statements, amid_rows, with_no_way_to_ask, while_connecting)


def test_a_server_that_we_cannot_reach_releases_the_lock_itself(db, monkeypatch):
    for activity in (mysql_activity, postgres_activity):
        hasty = activity.UNTIL_DESERTED.replace(str(DESERTED_SECONDS), "1")
        monkeypatch.setattr(activity, "UNTIL_DESERTED", hasty)
    # On a loaded machine, that second may also pass before the proxy is frozen.
    with (
        Proxy(db.port) as proxy,
        through(proxy, db) as session,
        suppress(Unavailable),
        session.holding(T),
    ):
        proxy.freeze(new_ones=True)
        lock_exclusively(db)
        proxy.cut()


def test_slow_work_is_waited_for(on_each):
    def working(db):
        slow = Query(sleeping(db, 4).replace("SELECT 1", "SELECT 1 AS one", 1))
        with connect(db.url) as session:
            columns = session.describe(T).shape.columns[0].but(name="one")
            assert sum(map(len, session.batches(slow, [columns], "1 = 1"))) == 1

    def waiting_for_a_lock(db):
        lock = "BEGIN; LOCK locked" if db.dialect == "postgres" else "LOCK TABLES locked WRITE"
        db.execute("CREATE TABLE locked (id int)")
        other = db.connect()
        other.cursor().execute(lock)
        threading.Timer(4, other.close).start()
        with connect(db.url) as session, session.holding(Table(None, "locked")) as described:
            assert described.shape.columns[0].name == "id"

    def on_a_slow_link(db):
        with Proxy(db.port, pause=0.1) as proxy, through(proxy, db) as session:
            assert len(session.rows("SELECT repeat('x', 2600000)")[0][0]) == 2600000

    on_each(working, waiting_for_a_lock, on_a_slow_link)


def test_a_backend_that_is_stopped_in_mid_query_has_stalled(databases, monkeypatch):
    db = databases["postgres"]
    with connect(db.url) as session, ThreadPoolExecutor() as pool:
        ((backend,),) = session.rows("SELECT pg_backend_pid()")
        running = pool.submit(session.rows, sleeping(db, 600))
        assert await_sleeper(db) == backend
        os.kill(backend, signal.SIGSTOP)
        monkeypatch.setattr(watchdog, "PATIENCE", 1.0)  # Any sooner, a slow answer would do too.
        try:
            assert isinstance(running.exception(60), Stalled)
        finally:
            os.kill(backend, signal.SIGCONT)


def test_an_abort_ends_the_call_and_the_work_on_the_server(db):
    with connect(db.url) as session, ThreadPoolExecutor() as pool:
        with pytest.raises(Aborted), session.holding(T):
            pool.submit(lambda: (await_sleeper(db), session.abort()))
            session.rows(sleeping(db, 600))
        lock_exclusively(db)


def test_a_signal_interrupts_a_call_on_the_main_thread(db, request):
    # A shell starts its background jobs with this signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    with Proxy(db.port) as proxy, ThreadPoolExecutor() as pool:
        with (
            pytest.raises(KeyboardInterrupt),
            through(proxy, db) as session,
            session.snapshot([T]),
            session.holding(T),
        ):
            proxy.freeze()
            pool.submit(lambda: proxy.held.wait(60) and os.kill(os.getpid(), signal.SIGINT))
            session.rows("SELECT 1")
        lock_exclusively(db)


def test_a_cut_is_passing_wherever_it_falls(db):
    with Proxy(db.port) as proxy:
        with through(proxy, db) as session, pytest.raises(Unavailable):
            proxy.cut()
            session.rows("SELECT 1")
        with (
            through(proxy, db) as session,
            pytest.raises(Unavailable),
            session.holding(LONG) as described,
            closing(session.batches(LONG, described.shape.columns, "1 = 1")) as batches,
        ):
            for _ in batches:
                proxy.cut()


def test_the_word_connection_in_a_name_or_a_value_is_no_outage(databases):
    with connect(databases["postgres"].url) as session:
        with pytest.raises(NoSuchTable):
            session.rows("SELECT * FROM connections")
        with pytest.raises(InputError) as raised:
            session.rows("SELECT * FROM t WHERE id > 'connection hunter2'")
    assert "hunter2" not in str(raised.value)
