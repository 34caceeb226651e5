"""One table's topic on the embedded broker, with the records that Debezium would send to it."""

import itertools
import time
from dataclasses import dataclass, field
from pathlib import Path

from gatekeeper.gate.gate import Gate
from gatekeeper.kafka import clients
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.events import Observation, Sighting
from gatekeeper.model.routes import Route
from tests.cdc.records import encoded, envelope_schema, read
from tests.export.topic.exports import Export

KEPT = "__debezium_unavailable_value"


def fields(**types):
    """A type that ends in `!` is NOT NULL. A dict is the field's whole schema."""
    return [
        {"field": name, "optional": True, **of}
        if isinstance(of, dict)
        else {"field": name, "type": of.removesuffix("!"), "optional": not of.endswith("!")}
        for name, of in types.items()
    ]


@dataclass
class Stream:
    gate: Gate
    name: str
    home: Path
    fields: list = field(default_factory=lambda: fields(id="int32!", n="int32!", body="string"))
    connector: str = "postgresql"
    key: str = "id"

    def __post_init__(self):
        self.topic, self.table = f"shop.public.{self.name}", f"shop.db.public.{self.name}"
        self._producer = clients.producer(self.gate.config, allow_auto_create_topics=True)
        self._clock, self._began = itertools.count(1), int(time.time() * 1000) - 10_000

    def export(self, place="out", **settings):
        given = {"topic": self.topic, "table": self.table, "to": str(self.home / place)}
        return Export(self.gate, given | settings)

    def source(self):
        tick = next(self._clock)
        names = {"name": "shop", "db": "db", "schema": "public", "table": self.name}
        place = {"sequence": f'["{tick * 10}","{tick * 10 + 1}"]', "ts_ms": self._began + tick}
        return {"version": "3", "connector": self.connector, **names, **place}

    def event(self, op, *values, source=None, header=None, **more):
        """As (partition, key, value, headers), to be sent now, later or twice."""
        row = dict(zip((f["field"] for f in self.fields), values, strict=False)) or None
        images = {"before": row, "after": None} if op == "d" else {"before": None, "after": row}
        payload = images | {"source": (source or self.source()) | more, "op": op}
        value = encoded({"schema": envelope_schema(self.fields, self.topic), "payload": payload})
        key = row and encoded({self.key: row[self.key]})
        return row[self.key] % 4 if row else 0, key, value, {header: b"{}"} if header else {}

    def moved(self, old, new, *values):
        source = self.source()
        gone = self.event("d", old, 0, source=source, header="__debezium.newkey")
        come = self.event("c", new, *values, source=source, header="__debezium.oldkey")
        return gone, tombstone(gone), come

    def send(self, *events):
        for partition, key, value, headers in events:
            self._producer.produce(self.topic, value, key, partition=partition, headers=headers)
        assert self._producer.flush(30) == 0
        if self.gate.verdict(self.table) is None:
            self.gate.store.request(read(events[0][2], topic=self.topic).observation())

    def state(self, columns, source=None, **told):
        """As the DDL trigger would. A column is `name type`, and then perhaps its default."""
        declared = [
            Column(name=name, type=of, native=of, nullable=name != self.key, default=default)
            for name, of, default, *_ in ([*text.split(), None] for text in columns.split(", "))
        ]
        sighting = Sighting(
            table=self.table,
            position=read(self.event("t", source=source)[2]).position.but(record=None),
            route=Route.TRIGGER,
            shape=ColumnSet(columns=declared, key=(self.key,)),
            **told,
        )
        self.gate.store.request(Observation(source="shop", events=(sighting,)))


def tombstone(event):
    return event[0], event[1], None, {}
