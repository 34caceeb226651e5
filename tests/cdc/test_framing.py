"""Apicurio's framings as its serializers' source has them. The stack runs the real converter."""

import json

import pytest

from gatekeeper.cdc.framing import UnknownSchema, header_signature
from gatekeeper.cdc.prefilter import ChangeFilter
from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Origin, Unreadable
from tests.cdc.records import ID, NOTE, avro_datum, avro_schema, envelope, read

TOPIC = "shop.sales.orders"
SEVEN = (7).to_bytes(8)
OWN, RENAMED = avro_schema([ID]), avro_schema([ID | {"field": "number"}])
DATUM = avro_datum(OWN, envelope([ID]))
KEY = {"type": "record", "name": f"{TOPIC}.Key", "fields": [{"name": "id", "type": "long"}]}


def reader(schemas, apicurio_id=None):
    def text(ref):
        if (schema := schemas.get(ref.id.replace("apicurio", "global"))) is None:
            raise UnknownSchema(ref.id)
        return json.dumps(schema)

    return Reader({}, text, apicurio_id)


@pytest.mark.parametrize(
    ("start", "headers", "stated", "meant"),
    [
        (b"", {"apicurio.value.globalId": SEVEN}, "content", "global:7"),
        (b"", {"apicurio.value.contentId": SEVEN}, "global", "content:7"),
        (b"", {"__value_schema_id": SEVEN[3:]}, "global", "7"),
        (b"\0" + SEVEN, {}, "global", "global:7"),
        (b"\0" + SEVEN, {}, "content", "content:7"),
        (SEVEN[3:], {}, None, "7"),
        (SEVEN[3:], {}, "global", "global:7"),
    ],
)
def test_a_number_is_looked_up_in_its_own_numbering(start, headers, stated, meant):
    schemas = dict.fromkeys(("7", "global:7", "content:7"), RENAMED) | {meant: OWN}
    row = read(start + DATUM, reader(schemas, stated), headers=headers)
    assert (row.schema_id, row.image) == (meant, {"id": 100})


@pytest.mark.parametrize(("meant", "other"), [("global", "content"), ("content", "global")])
@pytest.mark.parametrize(
    "decoy",
    [None, avro_schema([ID, NOTE]), avro_schema([ID], "shop.sales.twin"), KEY, RENAMED],
    ids=["none", "misfit", "another table's", "fits the start", "told by the key"],
)
def test_a_record_shows_which_id_its_8_bytes_are(meant, other, decoy):
    schemas = {f"{meant}:7": OWN, f"{other}:7": decoy, f"{meant}:6": KEY, f"{other}:6": OWN}
    key = b"\0" + (6).to_bytes(8) + b"\2" if decoy is RENAMED else None
    row = read(b"\0" + SEVEN + DATUM, reader(schemas), topic=TOPIC, key=key)
    assert (row.schema_id, row.image) == (f"{meant}:7", {"id": 100})


def test_a_record_that_fits_both_is_refused_unless_they_are_one_schema():
    value = b"\0" + SEVEN + DATUM
    assert read(value, reader({"global:7": OWN, "content:7": OWN})).image == {"id": 100}
    with pytest.raises(Unreadable, match=r"set registry\.apicurio_id"):
        read(value, reader({"global:7": OWN, "content:7": RENAMED}), topic=TOPIC)
    with pytest.raises(UnknownSchema):
        read(value, reader({"global:7": KEY}))


@pytest.mark.parametrize("in_header", [True, False])
def test_known_rows_pass_unread_but_for_truncates_and_the_other_numbering(in_header):
    truncate = avro_datum(OWN, envelope([ID], op="t"))
    sent = [("global", 7, DATUM)] * 2 + [("global", 7, truncate), ("global", 7, DATUM)]
    sent.append(("content", 7, DATUM) if in_header else ("global", 8, DATUM))
    records = [
        (datum, {f"apicurio.value.{kind}Id": number.to_bytes(8)})
        if in_header
        else (number.to_bytes(9) + datum, {})
        for kind, number, datum in sent
    ]
    reading = reader({"global:7": OWN, "content:7": RENAMED, "global:8": RENAMED}, "global")
    changes, opened = ChangeFilter(), []
    values = [value for value, _ in records]
    for index in changes.known.strangers(values, lambda at: header_signature(records[at][1])):
        changes.sift(reading.read(values[index], Origin(headers=records[index][1])))
        opened.append(index)
    assert opened == [0, 2, 4]


@pytest.mark.parametrize(
    ("value", "headers", "cause"),
    [
        (b"\3\0" + bytes(16) + DATUM, {}, "AWS Glue"),
        (b"\3\5" + bytes(16) + b"x\x9c", {}, "AWS Glue"),
        (DATUM, {"apicurio.value.artifactId": b"a"}, "no global or content id"),
        (DATUM, {"apicurio.value.globalId": b"7"}, "8 bytes"),
        (b"{}", {"apicurio.value.globalId": SEVEN, "apicurio.value.encoding": b"JSON"}, "JSON enc"),
        (bytes(7), {}, "cut short"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_framing_that_cannot_be_read_is_named(value, headers, cause):
    with pytest.raises(Unreadable, match=cause):
        read(value, reader({}), headers=headers)
