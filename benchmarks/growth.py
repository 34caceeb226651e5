"""Work whose cost must grow in line with its size: ten times as much in at most twelve times.

It counts processor time, and needs no server. Give a part of a row's words to run only that row.
"""

import gc
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from itertools import count
from statistics import mean

from benchmarks.report import row
from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Observation, Script, Sighting
from gatekeeper.model.positions import SUBMITTED, Position
from gatekeeper.model.routes import Route
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.verdicts.local import LocalVerdicts

COLUMNS = "id bigint PRIMARY KEY, name varchar(40), total decimal(10,2)"


@contextmanager
def measured(cost):
    gc.collect()
    started = time.process_time()
    yield
    cost["s"] += time.process_time() - started


class Source:
    """A ledger whose output is put into text after each observation, as the decider's is."""

    def __init__(self, dialect="mysql"):
        self._dialect, self._ids, self._records = dialect, count(), StateRecords()
        self._ledger = Ledger(Rulebook(), self._records)
        self.revisions = self.history_bytes = 0

    def run(self, ddl):
        at = Position(text="sent", log=SUBMITTED, order=())
        id_ = str(next(self._ids))
        self.tell(Script(id=id_, dialect=self._dialect, database="app", ddl=ddl, position=at))

    def tell(self, *events):
        self._publish(self._ledger.decide(Observation(source="shop", events=events)))

    def settle(self):
        self._publish(self._ledger.expire())

    def _publish(self, outcome):
        self._records.drain()
        for verdict in outcome.verdicts:
            verdict.model_dump_json()
        self.revisions += len(outcome.history)
        self.history_bytes += sum(len(entry.model_dump_json()) for entry in outcome.history)


def each(pattern, size, between=";\n"):
    return between.join(pattern.format(n=n) for n in range(size))


def created(size, dialect="mysql"):
    source = Source(dialect)
    source.run(each(f"CREATE TABLE t{{n}} ({COLUMNS})", size))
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


def changes(size):
    source = created(1)
    scripts = [f"ALTER TABLE t0 MODIFY name varchar({41 + n})" for n in range(size)]
    return revising(source, scripts, size) + Counter({"MB of history": source.history_bytes / 1e6})


def local_state(size):
    shape = ColumnSet(columns=[Column(name=f"c{n}", type="int64") for n in range(5)])
    with (
        tempfile.TemporaryDirectory() as home,
        closing(LocalVerdicts(Config(state_dir=home))) as store,
    ):
        with measured(cost := Counter()):
            for n in range(size):
                at = Position(text=str(n), log="clock", order=(n,))
                seen = Sighting(table=f"shop.app.t{n}", route=Route.SQL, shape=shape, position=at)
                store.request(Observation(source="shop", events=(seen,)))
        assert len(store.tables()) == size
    return cost


WORKS = [
    ("One RENAME TABLE of {:,} tables", 200, rename),
    ("One table with {:,} changes", 150, changes),
    ("Local state with {:,} tables", 150, local_state),
]


def main():
    words = [word for word in sys.argv[1:] if word != "--quick"]
    for name, few, work in WORKS:
        if words and not any(word in name for word in words):
            continue
        few //= 5 if "--quick" in sys.argv else 1
        work(2)  # loads the parser, and builds the validators
        # Small runs stand on both sides of the large one, so that a drift in speed hits both.
        first, large, last = work(few), work(few * 10), work(few)
        for unit, cost in large.items():
            small = mean((first[unit], last[unit]))
            row(f"{name.format(few * 10)}, beside {few:,}", cost, small, unit, "at most 12")


if __name__ == "__main__":
    main()
