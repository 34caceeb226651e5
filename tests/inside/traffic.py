"""Random records of tables with JSON columns, in each encoding, with all that can befall them."""

import json
from itertools import product
from typing import NamedTuple

from confluent_kafka import Message

from tests.cdc.debezium import documents
from tests.cdc.debezium.documents import as_avro, as_bare_json, as_json
from tests.cdc.debezium.outboxes import Router
from tests.cdc.records import ID, NOTE, envelope_schema, source
from tests.decision.story import TABLE
from tests.inside.stream import ATTRS

EXTRA = ATTRS | {"field": "extra"}
UNNAMED = "shop.sales.unnamed"
NOT_SENT = "__debezium_unavailable_value"


def as_avro_by_header(schema, payload):
    return as_avro(schema, payload)


class Encoding(NamedTuple):
    layout: str
    convert: object

    def __str__(self):
        return f"{self.layout}-{self.convert.__name__}"


_LAYOUTS = "envelope", "op_in_fields", "op_in_headers", "deleted_in_fields", "mongodb"
ENCODINGS = [
    *(Encoding(*each) for each in product(_LAYOUTS, (as_json, as_avro))),
    Encoding("envelope", as_avro_by_header),
    Encoding("envelope", as_bare_json),
    Encoding("outbox", as_json),
]


class Traffic:
    """A record's time is its number, in milliseconds."""

    def __init__(self, draw, encoding):
        self._draw, self._encoding = draw, encoding
        self.partitions, self.now = ([], []), 0
        self._fields, self._key, self._lacking = [ID, ATTRS, EXTRA], [ID], 0.0

    def write(self, count):
        for _ in range(count):
            self.now += 1
            self._drift()
            key, value, headers = self._record()
            if self._encoding.convert is as_avro_by_header:
                headers, value = headers | {"__value_schema_id": value[:5]}, value[5:]
            if self._chance(0.02):
                value = None
            elif self._chance(0.003):
                value = value[:-3] if value.endswith(b"}") else value[:8]
            log = self.partitions[number := self._draw.randrange(2)]
            place, headers = (TABLE, number, len(log)), list(headers.items())
            log.append(Message(*place, key, value, headers=headers, timestamp=(1, self.now)))

    def _chance(self, share):
        return self._draw.random() < share

    def _drift(self):
        if self._chance(0.006):
            self._fields = [ID, ATTRS, EXTRA, NOTE][: 7 - len(self._fields)]
        if self._chance(0.003):
            self._key = [ID, EXTRA][: 3 - len(self._key)]
        if self._chance(0.05):
            self._lacking = self._draw.choice([0, 0, 0.5, 1]) if self.now > 20 else 0

    def _document(self):
        document = {"size": self.now, "box": {"unit": "cm"}, "lines": [{"sku": "a", "count": 1}]}
        for holder, name in (document, "size"), (document["lines"][0], "sku"):
            if self._chance(self._lacking):
                del holder[name]
        if self._chance(0.02):
            name = self._draw.choice(["size", "box", "color", f"2026-01-{self.now}"])
            document[name] = self._draw.choice([None, "XL", 1.5, 2.0, [True], {"$date": 1}])
        return document

    def _text(self):
        if self._chance(0.03):
            return self._draw.choice([None, None, NOT_SENT, NOT_SENT, "{"])
        return json.dumps(self._document())

    def _record(self):
        layout, convert = self._encoding
        op = self._draw.choices("curdt", [30, 30, 5, 10, 0.5 * (layout == "envelope")])[0]
        if layout == "outbox":
            payload = {"size": "XL" if self._chance(0.02) else self.now}
            router = Router("jsonb", "header", convert)
            return router.event(self._draw.choice(["Placed", "Paid"]), payload)
        if layout == "mongodb":
            whole = op != "d" and not (op == "u" and self._chance(0.1))
            document = {"_id": self.now} | self._document()
            images = {"after": document} if whole else {"before": document}
            images |= {"updated": self._document()} if op == "u" else {}
            return *documents.event(op, self.now, convert=convert, **images), {}
        table = UNNAMED if layout == "envelope" and self._chance(0.2) else TABLE
        given = {"id": self.now, "attrs": self._text(), "extra": self._text(), "note": "x"}
        image = {field["field"]: given[field["field"]] for field in self._fields}
        key_schema = {"type": "struct", "name": f"{table}.Key", "fields": self._key}
        key = convert(key_schema, {field["field"]: image[field["field"]] for field in self._key})
        if layout == "envelope":
            return None if op == "t" else key, self._enveloped(table, op, image), {}
        added = {
            "op_in_fields": {"__op": op},
            "deleted_in_fields": {"__deleted": json.dumps(op == "d")},
        }.get(layout, {})
        fields = [*self._fields, *(NOTE | {"field": name} for name in added)]
        schema = {"type": "struct", "name": f"{table}.Value", "fields": fields}
        return key, convert(schema, image | added), {} if added else {"__op": op.encode()}

    def _enveloped(self, table, op, image):
        schema = envelope_schema(self._fields, table)
        schema["fields"][0] |= {"name": f"{table}.Before"}  # Avro defines a name once.
        return self._encoding.convert(
            schema,
            {
                "before": image | {"attrs": '{"size": true}'} if op in "ud" else None,
                "after": image if op in "cru" else None,
                "source": source(table.rpartition(".")[2], self.now),
                "op": op,
            },
        )
