"""Work whose cost must grow in line with its size: ten times as much in at most twelve times.

It counts processor time, and needs no server. Give a part of a row's words to run only that row.
"""

import gc
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from statistics import mean

from benchmarks.report import row
from gatekeeper.check.rehearsal import check
from gatekeeper.check.scope import SqlText
from gatekeeper.cli.main import GC_THRESHOLD
from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Observation, Script, Sighting
from gatekeeper.model.positions import SUBMITTED, Position
from gatekeeper.model.routes import Route
from gatekeeper.model.tables import Dialect
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.verdicts.local import LocalVerdicts

ROUNDS = 1 if "--quick" in sys.argv else 3
COLUMNS = "id bigint PRIMARY KEY, name varchar(40), total decimal(10,2)"
BREAKING = "MODIFY total varchar({n})"
TABLE = f"CREATE TABLE t{{n}} ({COLUMNS})"
ADD = "ALTER TABLE t{n} ADD note text"
TENANT = """CREATE TYPE s{n}.state AS ENUM ('new'); CREATE TABLE s{n}.t (id int, state s{n}.state);
    CREATE UNIQUE INDEX by_id ON s{n}.t (id); CREATE SEQUENCE s{n}.numbers"""
MIGRATION = """ALTER TYPE s{n}.state ADD VALUE 'paid'; DROP INDEX s{n}.by_id;
    ALTER SEQUENCE s{n}.numbers RENAME TO ids"""
TRANSACTION = "BEGIN; {}; COMMIT"
SHAPE = ColumnSet(columns=[Column(name=f"c{n}", type="int64") for n in range(5)])


@contextmanager
def measured(cost):
    started = time.process_time()
    yield
    cost["s"] += time.process_time() - started


class Source:
    """A ledger whose output is put into text after each observation, as the decider's is."""

    def __init__(self, dialect="mysql"):
        self._dialect, self._ids, self._records = dialect, count(), StateRecords()
        self._ledger = Ledger(Rulebook(), self._records)
        self.replies = []
        self.revisions = self.history_bytes = self.verdict_bytes = 0

    def script(self, ddl):
        id_, at = str(next(self._ids)), Position(text="sent", log=SUBMITTED, order=())
        return Script(id=id_, dialect=self._dialect, database="app", ddl=ddl, position=at)

    def run(self, ddl, request=None):
        self.tell(self.script(ddl), request=request)

    def tell(self, *events, request=None):
        observation = Observation(source="shop", events=events, request=request)
        self._publish(self._ledger.decide(observation))

    def settle(self):
        self._publish(self._ledger.expire())

    def _publish(self, outcome):
        self._records.drain()
        self.verdict_bytes += sum(len(verdict.text) for verdict in outcome.verdicts)
        self.replies += outcome.replies
        self.revisions += len(outcome.history)
        self.history_bytes += sum(len(entry.text) for entry in outcome.history)


def each(pattern, size, between=";\n"):
    return between.join(pattern.format(n=n) for n in range(size))


def created(size, dialect="mysql"):
    source = Source(dialect)
    source.run(each(TABLE, size))
    return source


def revising(source, scripts, revisions):
    """The cost of running these, which must give so many revisions."""
    before, cost = source.revisions, Counter()
    with measured(cost):
        for script in scripts:
            source.run(script)
        source.settle()
    assert source.revisions - before == revisions, source.revisions - before
    return cost


def rename(size):
    script = "RENAME TABLE " + each("t{n} TO u{n}", size, ", ")
    return revising(created(size), [script], 2 * size)


def changes(size, change="MODIFY name varchar({n})"):
    source = created(1)
    scripts = [f"ALTER TABLE t0 {change.format(n=41 + n)}" for n in range(size)]
    return revising(source, scripts, size) + Counter({"MB of history": source.history_bytes / 1e6})


def local_state(size):
    with (
        tempfile.TemporaryDirectory() as home,
        closing(LocalVerdicts(Config(state_dir=home))) as store,
    ):
        with measured(cost := Counter()):
            for n in range(size):
                at = Position(text=str(n), log="clock", order=(n,))
                seen = Sighting(table=f"shop.app.t{n}", route=Route.SQL, shape=SHAPE, position=at)
                store.request(Observation(source="shop", events=(seen,)))
        assert len(store.tables()) == size
    return cost


def scripted(before, after, *, apart=False, between=";\n", whole="{}"):
    """A work of so many times `after`, in one script or `apart`, on so many times `before`."""

    def work(size):
        (source := Source("postgres")).run(each(before, size))
        scripts = [after.format(n=n) for n in range(size)]
        together = [whole.format(between.join(scripts))]
        return revising(source, scripts if apart else together, size)

    return work


def shared_type(size):
    (source := Source("postgres")).run("CREATE TYPE state AS ENUM ('new')")
    source.run(each("CREATE TABLE t{n} (id int, state state)", size))
    return revising(source, ["ALTER TYPE state ADD VALUE 'paid'"], size)


def backfills(size):
    """A transaction that keeps writing to the table which it alters. What is left is not judged."""
    steps = "ALTER TABLE t0 ALTER name SET DEFAULT '{n}'; UPDATE t0 SET total = 0"
    script = created(0, "postgres").script(f"{each(TABLE, 1)}; BEGIN; {each(steps, size)}; COMMIT")
    with measured(cost := Counter()):
        unjudged = Ledger(Rulebook()).follow("shop", script, lambda step: replace(step, events=()))
        assert len(list(unjudged)) == size + 1
    return cost


def shards(size):
    """Their rows come to one topic."""
    source = Source()
    with measured(cost := Counter()):
        for n in range(size):
            at = Position(text=str(n), log="binlog", order=(n,), record=("orders/0", n))
            source.tell(
                Sighting(table=f"shop.s{n}.t", route=Route.JSON_ROWS, shape=SHAPE, position=at)
            )
    assert source.revisions == size
    return cost


def answered(size):
    """The reply lists every table."""
    source, script = Source(), each(TABLE, size)
    with measured(cost := Counter()):
        source.run(script, request="asked")
    assert [len(reply.tables) for reply in source.replies] == [size]
    return cost


def checked(size):
    old = [SqlText("schema.sql", each(TABLE, size))]
    new = [SqlText("new.sql", each("ALTER TABLE t{n} RENAME TO u{n}", size))]
    with measured(cost := Counter()):
        report = check(Rulebook(), old, new, Dialect.MYSQL)
    assert sum(table.paused for table in report.tables) == size
    return cost


WORKS = [
    ("One RENAME TABLE of {:,} tables", 200, rename),
    ("One table with {:,} changes", 150, changes),
    ("One table with {:,} breaking changes", 150, partial(changes, change=BREAKING)),
    ("Local state with {:,} tables", 150, local_state),
    (
        "One DROP TABLE of {:,} tables",
        40,
        scripted(TABLE, "t{n}", between=",", whole="DROP TABLE {}"),
    ),
    ("{:,} scripts of one ALTER TABLE", 40, scripted(TABLE, ADD, apart=True)),
    ("A transaction that alters {:,} tables", 40, scripted(TABLE, ADD, whole=TRANSACTION)),
    ("A transaction that makes {:,} tables", 40, scripted("", TABLE, whole=TRANSACTION)),
    ("Netting {:,} backfills of one table", 40, backfills),
    ("A type that {:,} tables use", 40, shared_type),
    ("A migration of {:,} tenants", 30, scripted(TENANT, MIGRATION)),
    ("Dropping {:,} schemas", 30, scripted(TENANT, "DROP SCHEMA s{n} CASCADE")),
    ("{:,} shards in one topic", 30, shards),
    ("A request that makes {:,} tables", 40, answered),
    ("A check of {:,} renames", 15, checked),
]


def main():
    gc.set_threshold(GC_THRESHOLD)  # as every command does
    words = [word for word in sys.argv[1:] if word != "--quick"]
    for name, few, work in WORKS:
        if words and not any(word in name for word in words):
            continue
        few //= 5 if "--quick" in sys.argv else 1
        work(2)  # loads the parser, and builds the validators
        # Small runs stand on both sides of a large one, so that a drift in speed hits both.
        rounds = [(work(few), work(few * 10), work(few)) for _ in range(ROUNDS)]
        for unit in rounds[0][1]:
            pairs = [(large[unit], mean((a[unit], b[unit]))) for a, large, b in rounds]
            cost, small = sorted(pairs, key=lambda pair: pair[0] / pair[1])[ROUNDS // 2]
            row(f"{name.format(few * 10)}, beside {few:,}", cost, small, unit, "at most 12")


if __name__ == "__main__":
    main()
