"""A month of random writes, DDL, accepts and kills, from each database into each kind of sink.

After every run, another engine finds the destination equal to the source, or the export held and
the destination as it was. An operator then does what the hold's message says.
"""

import itertools
import re
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random
from shutil import rmtree

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate
from gatekeeper.model.errors import Held
from gatekeeper.model.verdicts import Action
from tests.export.month.destinations import Files, Iceberg, Table
from tests.export.month.killing import killed
from tests.export.month.orders import LOOKBACK, Orders
from tests.export.shop import accept
from tests.stack.databases import DIALECTS
from tests.stack.repetitions import repetitions

pytestmark = [pytest.mark.stack, pytest.mark.repeated]

DAYS = repetitions(short=10, long=30)
TABLE = "shop.orders"
SINKS = ("files", "iceberg", *DIALECTS)
WRITES = ("replace", "append", "merge")


def months():
    """The short run has ten days for each sink, with the writes and the sources taking turns."""
    for round_ in range(repetitions(short=1, long=12)):
        for seed, (sink, write) in enumerate(itertools.product(SINKS, WRITES)):
            source = DIALECTS[(seed + seed // 3 + round_) % 3]
            if repetitions(short=seed % 3 == seed // 3 % 3, long=True):
                yield source, sink, write, round_ * 100 + seed


@pytest.mark.parametrize(("source", "sink", "write", "seed"), list(months()))
def test_the_destination_is_the_source_or_is_held_untouched(
    stack, tmp_path, source, sink, write, seed
):
    with ExitStack() as resources:
        random = Random(seed)
        database = resources.enter_context(stack.database(source))
        orders = resources.enter_context(closing(Orders(database, random)))
        if sink in DIALECTS:
            destination = Table(resources.enter_context(stack.database(sink)))
        else:
            destination = {"files": Files, "iceberg": Iceberg}[sink](tmp_path)
        export = Export(orders, destination, write, tmp_path / "state", random)
        for day in range(DAYS):
            orders.log.append(f"-- day {day}")
            orders.write()
            harmless = [orders.alter() for _ in range(random.choice([0, 0, 1, 1, 2]) * bool(day))]
            orders.write()
            try:
                export.run_through(harmless=all(harmless))
            except BaseException:
                print(*orders.log[-40:], sep="\n")
                raise
        assert export.events["accepted"] and export.events["killed"]


@dataclass
class Export:
    orders: Orders
    destination: object
    write: str
    state: object
    random: Random
    events: Counter = field(default_factory=Counter)
    delivered: set = field(default_factory=set)
    """The ids that the destination must still have, though the source may have deleted them."""

    @property
    def settings(self):
        export = {"url": self.orders.database.url, "table": TABLE, "write": self.write}
        export |= {"chunk": {"size": 40}, "parallel": 2} | self.destination.settings
        if self.write != "replace":
            export |= {"cursor": "updated_at", "lookback": LOOKBACK}
        return {"state_dir": str(self.state), "exports": {"orders": export}}

    def run_through(self, *, harmless):
        if self.random.random() < 0.2:
            rmtree(self.state, ignore_errors=True)  # A new pod.
        options = {"resume": self.random.random() < 0.7}
        if self.random.random() < 0.3:
            step = round(10 ** self.random.uniform(1, 2.7))
            self.events["killed"] += killed(self.settings, "orders", step)
        config, before = Config.model_validate(self.settings), self.destination.rows()
        for _ in range(6):
            with Gate(config, "orders") as gate:
                try:
                    run_export(config, "orders", gate, wait=False, **options)
                except Held as hold:
                    self.orders.log.append(f"-- held: {hold}")
                    assert in_any_order(self.destination.rows()) == in_any_order(before)
                    options |= self._answer(str(hold), gate, options, harmless)
                    before = self.destination.rows()
                else:
                    return self._check()
        pytest.fail("what the holds advised did not end them")

    def _answer(self, message, gate, options, harmless):
        if gate.verdict(TABLE).action_for("orders") is Action.PAUSE:
            self.events["accepted"] += 1
            accept(gate, TABLE)
            return {}
        if statements := re.findall(r"^\s*((?:ALTER|CREATE|DROP) .*;)$", message, re.MULTILINE):
            self.destination.database.execute(*statements)
            return {}
        assert not harmless and self.write != "replace", f"a needless hold: {message}"
        aside = re.findall(r"--set-aside (\w+)", message)
        if aside and self.random.random() < 0.6:
            return {"set_aside": frozenset([*aside, *options.get("set_aside", ())])}
        assert "--full-refresh" in message
        self.delivered.clear()
        return {"full_refresh": True}

    def _check(self):
        source, found = self.orders.rows(), self.destination.rows()
        latest = {row["id"]: row for row in sorted(found, key=lambda row: row["version"])}
        for row in source:
            assert row["id"] in latest, f"the row {row['id']} is lost"
            copy = latest[row["id"]]
            wrong = {c: (v, copy[c]) for c, v in row.items() if not same(v, copy[c])}
            assert not wrong, f"in the row {row['id']}"
        distinct = {row["version"] for row in found} if self.write == "append" else latest
        assert len(distinct) == len(found), "a row is there twice"
        if self.write == "replace":
            self.delivered.clear()
        self.delivered |= {row["id"] for row in source}
        assert self.delivered <= latest.keys()
        assert self.write != "replace" or len(found) == len(source)


def same(source, copy):
    """A destination may have a wider type than the source, and MySQL has no boolean or zone."""
    if isinstance(source, datetime) and isinstance(copy, datetime):
        return source.replace(tzinfo=source.tzinfo or UTC) == copy.replace(
            tzinfo=copy.tzinfo or UTC
        )
    return source == copy and isinstance(source, str) == isinstance(copy, str)


def in_any_order(rows):
    return Counter(tuple(row.items()) for row in rows)
