"""Exports into tables under kills, outages and lost answers."""

from contextlib import suppress
from itertools import count

import pyarrow as pa
import pytest

from gatekeeper.databases import watchdog
from gatekeeper.databases.mysql.writer import MysqlWriter
from gatekeeper.databases.postgres.writer import PostgresWriter
from gatekeeper.export.progress import Committed, Waiting
from gatekeeper.model.errors import GatekeeperError, Refused, Unavailable
from tests.export.sinks.destination import load_of, stage
from tests.export.sinks.sql import fixtures
from tests.stack.proxy import Proxy
from tests.stack.servers import free_port

pytestmark = pytest.mark.stack
databases, between, mart = fixtures.databases, fixtures.between, fixtures.mart

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, seen int)"
_WRITES = ("CREATE", "ALTER", "INSERT", "UPDATE", "DELETE", "DROP", "COMMIT")


class Killed(BaseException):
    """As far as the server can tell: every connection ends, with no word of farewell."""


def after_each_write(monkeypatch, act):
    """`act` is called with the statement, once the server has run it."""

    def watched(method):
        def run(writer, first, *rest):
            result = method(writer, first, *rest)
            if (sql := first if isinstance(first, str) else "INSERT").startswith(_WRITES):
                act(sql)
            return result

        return run

    for writer in (PostgresWriter, MysqlWriter):
        for name in ("rows", "change", "insert"):
            monkeypatch.setattr(writer, name, watched(getattr(writer, name)))


def through(mart, proxy):
    return mart.target.url.replace(f":{mart.target.port}/", f":{proxy.port}/")


def add_two(mart):
    mart.source.execute(
        "INSERT INTO orders (id, seen) SELECT last + n, last + n FROM generate_series(1, 2) n,"
        " (SELECT count(*) AS last FROM orders) so_far"
    )


@pytest.mark.parametrize(
    ("dialect", "cursor", "earlier"),
    [("postgres", None, True), ("mysql", "seen", False), ("mysql", "seen", True)],
    ids=["a swap", "a new table", "a new column"],
)
def test_a_run_that_dies_after_any_write_loses_and_doubles_nothing(
    between, monkeypatch, dialect, cursor, earlier
):
    """These commits have DDL in them. Each run dies one write later, until one gets through."""
    mart = between("postgres", dialect, cursor=cursor)
    mart.source.execute(ORDERS)
    if earlier:
        add_two(mart)
        mart.export()
    if earlier and cursor:
        mart.source.execute("ALTER TABLE orders ADD zone int DEFAULT 7")
    add_two(mart)

    def rows():
        return mart.rows("id, seen") if "orders" in mart.tables() else []

    def die(_):
        if next(writes) == point:
            proxy.cut()
            raise Killed

    states = rows(), mart.source.execute("SELECT id, seen FROM orders ORDER BY 1")
    after_each_write(monkeypatch, die)
    with Proxy(mart.target.port) as proxy:
        for point in count(1):  # noqa: B007 - `die` reads it.
            writes = count(1)
            with suppress(Killed):
                mart.export(to=through(mart, proxy))
                break
            with mart.sink() as sink:
                assert rows() in states
                assert len(rows()) == (sink.manifest.rows if sink.manifest else 0)
    assert point > 5 and mart.is_equal()
    assert mart.tables() == ["_gatekeeper_exports", "orders"]


def test_a_stalled_target_is_given_up_and_its_lock_taken_again(mart, monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE", 0.8)
    mart.source.execute(ORDERS)
    add_two(mart)

    def freeze(event):
        if isinstance(event, Committed):
            proxy.freeze()

    with Proxy(mart.target.port) as proxy:
        mart.export({"on_progress": freeze}, to=through(mart, proxy))
        assert proxy.held.is_set() and mart.is_equal()


@pytest.mark.parametrize("lost", ["COMMIT", "INSERT"])
def test_an_outage_is_ridden_out_and_a_lost_answer_doubles_no_row(mart, monkeypatch, lost):
    mart.source.execute(ORDERS)
    add_two(mart)
    mart.export(cursor="seen")
    add_two(mart)
    struck = set()

    def lose_the_answer(sql):
        if sql.startswith(lost) and sql[:40] not in struck:
            struck.add(sql[:40])
            proxy.cut()
            raise Unavailable("the connection was lost")

    after_each_write(monkeypatch, lose_the_answer)
    with Proxy(mart.target.port) as proxy:
        assert mart.export(cursor="seen", to=through(mart, proxy)).rows == 4
    assert struck and mart.is_equal()


def test_a_target_that_stays_away_is_unavailable(mart):
    to = mart.target.url.replace(f":{mart.target.port}/", f":{free_port()}/")
    with pytest.raises(Unavailable) as failure:
        mart.export(to=to.replace("@", ":hunter%2F2@"), retry_for=0)
    assert failure.value.exit_status == 3 and "hunter" not in str(failure.value)


def test_a_run_whose_lock_was_lost_cannot_commit_over_anothers(mart):
    mart.source.execute(ORDERS)
    add_two(mart)
    load = load_of("append", pa.schema([("id", pa.int32()), ("seen", pa.int32())]))
    with (
        Proxy(mart.target.port) as proxy,
        mart.sink(to=through(mart, proxy)) as sink,
        sink.writing(mart.home),
    ):
        part = stage(sink, load, [(1, 1)])
        proxy.cut()
        manifest = mart.export(cursor="seen")
        with pytest.raises(Refused, match="another run"):
            sink.commit(load, [part], manifest)
    assert mart.is_equal()


def test_no_transaction_is_open_while_the_export_waits(mart):
    mart.source.execute(ORDERS, "INSERT INTO orders VALUES (1, 1), (2, 2), (3, 3)")
    open_ones = []

    def on_progress(event):
        if isinstance(event, Committed) and event.done == 1:
            mart.source.execute("ALTER TABLE orders RENAME seen TO gone")
        if isinstance(event, Waiting):
            open_ones.append(mart.target.execute(OPEN[mart.postgres]))
            mart.source.execute("ALTER TABLE orders RENAME gone TO seen")

    mart.export({"wait": True, "on_progress": on_progress}, on_drift="fail", chunk={"size": 1})
    assert open_ones == [[]] and mart.is_equal()


OPEN = {
    True: "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()"
    " AND state LIKE 'idle in transaction%'",
    False: "SELECT 1 FROM information_schema.innodb_trx"
    " JOIN information_schema.processlist ON id = trx_mysql_thread_id WHERE db = DATABASE()",
}


def test_rows_that_a_crash_took_from_staging_are_read_again(between):
    mart = between("postgres", "postgres", chunk={"size": 1})
    mart.source.execute(ORDERS)
    mart.target.execute(ORDERS)
    add_two(mart)

    def crash(event):
        if isinstance(event, Committed) and event.done == 1:
            (staging,) = set(mart.tables()) - {"_gatekeeper_exports", "orders"}
            mart.target.execute(f"TRUNCATE {staging}")

    with pytest.raises(GatekeeperError, match="--resume") as failure:
        mart.export({"on_progress": crash})
    assert failure.value.exit_status == 3 and mart.rows() == []
    mart.export({"resume": True})
    assert mart.is_equal()
