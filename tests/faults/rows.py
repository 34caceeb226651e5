"""Tables that are written and altered without a break, and what each reader should get of them.

The workload knows which of its changes are breaking and when it accepts them, so it asks the
product nothing about whether a row may be delivered.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count, pairwise

from gatekeeper.model.events import Command, Observation
from tests.cdc.records import ID, NOTE, change, encoded, jdbc, json_row, schema_change
from tests.faults.checker import OUTAGE

SOURCE = "shop"
"""Also the topic of its statements."""

PARTITIONS = 2


@dataclass
class Era:
    admitted: bool
    """From the start, or else from just before its accept is sent."""


@dataclass
class Table:
    name: str
    length: int = 10_000
    """Of `note`. No row shows it, so only the statement can stop the rows behind a shorter one."""
    extras: list[str] = field(default_factory=list)
    era: Era = field(default_factory=lambda: Era(admitted=True))
    breaks: int = 0
    accepts: int = 0
    seen_running: bool = False
    """Since its last accept, so that a pause is not the one before."""

    @property
    def id(self):
        """Also the topic of its rows."""
        return f"{SOURCE}.sales.{self.name}"


class Shop:
    """The connector and the operator. For one thread, apart from `due` and `admitted`."""

    def __init__(self, tables, trial, random):
        self.tables, self._trial, self._random = tables, trial, random
        self._positions, self._eras, self._sent = count(100), {}, defaultdict(list)
        self._failures = []

    def open(self):
        for table in self.tables:
            self._state(table, "CREATE", f"(id BIGINT NOT NULL, note VARCHAR({table.length}))")

    def step(self):
        for table in self.tables:
            self._write(table)
            luck, held = self._random.random(), self._is_held(table)
            if held is False and table.era.admitted:
                table.seen_running = True
            if held and not table.era.admitted and luck < 0.15:
                self._accept(table)
            elif table.era.admitted and table.seen_running and luck < 0.1:
                self._random.choice([self._add, self._drop, self._shorten])(table)

    def close(self):
        """Ends each table in an era that nobody accepts."""
        for table in self.tables:
            if table.era.admitted:
                self._trial.until(lambda t=table: self._is_held(t) is False, "the last accept")
                self._shorten(table)
            self._write(table)
            self._trial.until(lambda t=table: self._is_held(t), "the last hold")
        self._trial.until(lambda: not self._trial.producer.flush(1), "the last rows")
        assert not self._failures, self._failures

    def admitted(self, row):
        return self._eras[row].admitted

    def due(self):
        """The rows that are admitted by now, in order, by topic and partition."""
        return {place: [*filter(self.admitted, [*rows])] for place, rows in [*self._sent.items()]}

    def misjudged(self, history):
        """The tables whose history is not one pause for each break, and one end for each accept."""

        def right(table):
            entries = history[table.id]
            turns = Counter(pairwise([False, *(_breaks(e["findings"]) for e in entries)]))
            numbered = [e["revision"] for e in entries] == list(range(1, len(entries) + 1))
            found = turns[False, True], turns[True, False]
            return numbered and found == (table.breaks, table.accepts)

        return [table.id for table in self.tables if not right(table)]

    def _is_held(self, table):
        verdict = self._trial.store.verdict(table.id)
        return verdict and _breaks(finding.model_dump() for finding in verdict.findings)

    def _write(self, table):
        fields = [ID, NOTE, *(NOTE | {"field": name} for name in table.extras)]
        for partition in range(PARTITIONS):
            row = next(self._positions)
            self._eras[row] = table.era
            value = json_row(fields, table.name, row)
            self._trial.producer.produce(table.id, value, b"%d" % row, partition, self._stored)
            self._sent[table.id, partition].append(row)
        self._trial.producer.poll(0)

    def _add(self, table):
        table.extras.append(f"c{next(self._positions)}")
        self._state(table, "ALTER", f"ADD {table.extras[-1]} VARCHAR(20)")

    def _drop(self, table):
        """Never the newest column, so that no shape comes twice."""
        if len(table.extras) < 2:
            self._add(table)
        else:
            self._break(table, f"DROP {table.extras.pop(0)}")

    def _shorten(self, table):
        table.length -= 1
        self._break(table, f"MODIFY note VARCHAR({table.length})")

    def _break(self, table, clause):
        table.era, table.seen_running = Era(admitted=False), False
        table.breaks += 1
        self._state(table, "ALTER", clause)

    def _state(self, table, verb, rest):
        """Waits for Kafka to have it. A row that overtakes its statement is a documented race."""
        columns = [
            jdbc("id", "BIGINT", optional=False),
            jdbc("note", "VARCHAR", length=table.length),
            *(jdbc(name, "VARCHAR", length=20) for name in table.extras),
        ]
        numbered = (column | {"position": n} for n, column in enumerate(columns, 1))
        described = change(verb, f'"sales"."{table.name}"', *numbered)
        ddl, stored = f"{verb} TABLE {table.name} {rest}", []
        record = encoded(schema_change(ddl, described, pos=next(self._positions)))
        self._trial.producer.produce(SOURCE, record, on_delivery=lambda e, _: stored.append(e))
        while not stored:
            self._trial.producer.poll(0.01)
        assert stored == [None], stored

    def _accept(self, table):
        table.era.admitted = True
        table.accepts += 1
        command = Command(kind="accept", table=table.id, actor="ops", reason="a drill")
        sent = Observation(source=SOURCE, events=(command,)).model_dump_json()
        topic = self._trial.topics.observations
        self._trial.producer.produce(topic, sent, SOURCE, on_delivery=self._stored)

    def _stored(self, error, _):
        if error:
            self._failures.append(error)


def _breaks(findings):
    return any(f["severity"] == "breaking" and f["rule"] != OUTAGE for f in findings)
