"""Exports of real MongoDB collections. PyMongo reads them back, and they are compared as BSON."""

import json
import math
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import bson
import pytest
import yaml
from bson import (
    Binary,
    Code,
    DatetimeMS,
    DBRef,
    Decimal128,
    Int64,
    MaxKey,
    MinKey,
    ObjectId,
    Regex,
    Timestamp,
    json_util,
)
from bson.raw_bson import RawBSONDocument
from pyiceberg.catalog import load_catalog

from gatekeeper.databases import watchdog
from gatekeeper.databases.connect import connect
from gatekeeper.databases.session import Table
from tests.cli.export import conftest
from tests.cli.export.commands import by_table
from tests.export.shop import dataset
from tests.stack.mongodb import PASSWORD
from tests.stack.proxy import Proxy
from tests.stack.repetitions import repetitions

pytestmark = pytest.mark.stack
run = conftest.run

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
HEX = "65f0000000000000000000aa"
REFERENCE = UUID("12345678-1234-5678-1234-567812345678")
IDS = [
    *(MinKey(), None, math.nan, -math.inf, -1, 1, 1.5, Int64(2**53 + 1), Decimal128("1E+400")),
    *("", "1", "$name", 'a"\0é', HEX, f'{{"$oid":"{HEX}"}}'),
    *({}, {"a": 1, "b": 2}, {"a": "1"}, {"b": 2, "a": 1}, {"a": [1]}, DBRef("c", 1)),
    *(b"", Binary(b"1", 128), Binary.from_uuid(REFERENCE), ObjectId(HEX), False, True),
    *(DatetimeMS(-(2**62)), NOON, DatetimeMS(2**62), Timestamp(1, 2), Code("f"), MaxKey()),
]
EVERY_TYPE = {
    "doubles": [0.1, 1.0, -0.0, 5e-324, 1.7976931348623157e308, math.nan, math.inf],
    "integers": [1, -(2**31), Int64(1), Int64(2**63 - 1)],
    "decimals": [Decimal128(text) for text in ("1.10", "-0E+3", "NaN", "9" * 34)],
    "texts": ["", '\0\n\\"\u2028é😀', "$date"],
    "binaries": [Binary(b"\0\xff" * 8, subtype) for subtype in (0, 2, 3, 4, 5, 128)],
    "dates": [NOON, DatetimeMS(-1), DatetimeMS(-(2**63)), DatetimeMS(2**63 - 1)],
    "nested": {"a.b": [[], {}], "": None, "yes": True},
    "id": ObjectId(HEX),
    "timestamp": Timestamp(2**32 - 1, 1),
    "regex": Regex('^"\\d', "imsx"),
    "code": [Code("f()"), Code("f(a)", {"a": Int64(1)})],
    "ends": [MinKey(), MaxKey()],
}
CANONICAL = json_util.CANONICAL_JSON_OPTIONS.with_options(
    datetime_conversion=bson.DatetimeConversion.DATETIME_MS
)
KILLED_AFTER_THREE_CHUNKS = """
import os, signal
from gatekeeper.cli.export.display import Display
from gatekeeper.cli.main import main
from gatekeeper.export.progress import Committed

def show(self, export, event):
    if isinstance(event, Committed) and event.done == 3:
        os.kill(os.getpid(), signal.SIGKILL)

Display.show = show
main()
"""


@pytest.fixture
def db(mongodb):
    return mongodb.database()


@pytest.fixture
def configure(mongodb, db, tmp_path):
    def configure(learning_rows=1000, **settings):
        export = {"url": mongodb.url(db), "table": f"shop.{db.name}.orders", "to": "out"}
        export |= {"chunk": {"size": 3}, "parallel": 2} | settings
        config = {"exports": {"orders": export}, "tables": {"*": {"learning_rows": learning_rows}}}
        (tmp_path / "gatekeeper.yaml").write_text(yaml.safe_dump(config))

    return configure


def stored(collection):
    raw = collection.with_options(codec_options=bson.CodecOptions(RawBSONDocument))
    return sorted(bytes(document.raw) for document in raw.find())


def as_bson(texts):
    return sorted(bson.encode(json_util.loads(text, json_options=CANONICAL)) for text in texts)


def exported(directory="out"):
    return as_bson(column("document", directory))


def column(name, directory="out"):
    return dataset(Path(directory))[name].to_pylist()


@contextmanager
def failing(mongodb, command, **fault):
    """The server does that to the export's next such command, which must come."""

    def set_to(mode):
        data = {"failCommands": [command], "appName": "gatekeeper", **fault}
        admin = mongodb.client.admin
        return admin.command("configureFailPoint", "failCommand", mode=mode, data=data)["count"]

    before = set_to({"times": 1})
    yield
    assert set_to("off") == before + 1


def export(run, *options):
    status, report = run("export", "orders", "--no-wait", "--json", *options)
    assert status == 0, report
    return report


def test_an_export_equals_its_collection_after_a_kill_and_a_resume(db, configure, run):
    db.orders.insert_many({"_id": each, **EVERY_TYPE} for each in IDS)
    configure()
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_THREE_CHUNKS, "export", "orders"])
    assert killed.returncode == -signal.SIGKILL
    done = json.loads(Path("out/_manifest.json").read_text())["checkpoint"]["parts"]
    export(run, "--resume")
    assert exported() == stored(db.orders)
    assert len(set(column("_id"))) == len(IDS)
    assert len(done) == 3 and all(Path("out", part["file"]).exists() for part in done)
    assert run("verify", "orders", "--source")[0] == 0


@pytest.mark.parametrize("settings", [{}, {"cursor": "_id"}], ids=["replace", "append"])
def test_a_field_that_changes_kind_holds_the_export_until_it_is_accepted(
    db, configure, run, settings
):
    db.orders.insert_many({"_id": n, "paid": NOON, "total": n} for n in range(6))
    configure(learning_rows=5, **settings)
    export(run)
    db.orders.insert_many([{"_id": 6, "total": 0.5, "gift": True}, {"_id": 7, "paid": None}])
    export(run)
    before = stored(db.orders)
    db.orders.insert_one({"_id": 8, "paid": "yesterday"})
    status, report = run("export", "orders", "--no-wait", "--json")
    found = [(finding["rule"], finding["column"]) for finding in report["findings"]]
    assert (status, found) == (1, [("type-changed", "document.paid")])
    assert exported() == before and "yesterday" not in json.dumps(report)
    assert run("accept", f"shop.{db.name}.orders", "--reason", "meant", "--actor", "al")[0] == 0
    export(run, "--resume")
    assert exported() == stored(db.orders)


def test_any_id_can_start_a_chunk(db, configure, run):
    db.orders.insert_many({"_id": each} for each in IDS)
    configure(chunk={"size": 1})
    assert run("plan", "orders", "-o", "plan.json")[0] == run("apply", "plan.json")[0] == 0
    parts = json.loads(Path("out/_manifest.json").read_text())["parts"]
    assert [part["rows"] for part in parts] == [1] * len(IDS)
    assert exported() == stored(db.orders)


@pytest.mark.parametrize(
    "options",
    [
        {"collation": {"locale": "en", "strength": 2, "numericOrdering": True}},
        {"clusteredIndex": {"key": {"_id": 1}, "unique": True}},
        {"capped": True, "size": 100_000},
    ],
    ids=lambda options: next(iter(options)),
)
def test_chunks_follow_the_collections_own_order(db, configure, run, options):
    ids = ["a", "B", "c", "D", "é", "n2", "n10", "N30", "z", {"k": "a"}, {"k": "B"}, 7]
    db.create_collection("orders", **options).insert_many({"_id": each} for each in ids)
    configure(chunk={"size": 2})
    export(run)
    parts = json.loads(Path("out/_manifest.json").read_text())["parts"]
    assert [part["rows"] for part in parts] == [2] * 6
    assert exported() == stored(db.orders)


def remake(db, documents):
    db.orders.drop()
    db.create_collection("orders", collation={"locale": "en"}).insert_many(documents)


def test_a_plan_is_cut_again_for_a_collection_with_another_collation(db, configure, run):
    db.orders.insert_many(documents := [{"_id": letter} for letter in "aBcDeFgHiJkL"])
    configure()
    assert run("plan", "orders", "-o", "plan.json")[0] == 0
    remake(db, documents)
    assert run("apply", "plan.json")[0] == 0
    assert exported() == stored(db.orders)


def test_a_watermark_of_text_does_not_outlast_its_collation(db, configure, run):
    db.orders.insert_one({"_id": "Z"})
    configure(cursor="_id")
    export(run)
    remake(db, [{"_id": "Z"}, {"_id": "a"}])
    status, report = run("export", "orders", "--no-wait", "--json")
    assert status == 1 and "another collation" in report["reason"]
    export(run, "--full-refresh")
    export(run)
    assert exported() == stored(db.orders)


def test_a_user_who_may_only_find_can_export(mongodb, db, configure, run):
    db.orders.insert_one({"_id": 1})
    privilege = {"resource": {"db": db.name, "collection": "orders"}, "actions": ["find"]}
    db.command("createRole", "finder", privileges=[privilege], roles=[])
    db.command("updateUser", "reader", roles=["finder"])
    configure()
    export(run)
    assert exported() == stored(db.orders)


def test_a_run_reads_by_the_indexes_and_scans_nothing_whole(db, configure, run):
    def order(n):
        return {"_id": n, "at": NOON + timedelta(seconds=n)}

    def examined():
        """By one run."""
        db.command("profile", 2)
        export(run)
        db.command("profile", 0)
        total = sum(each.get("docsExamined", 0) for each in db.system.profile.find())
        db.system.profile.drop()
        return total

    db.orders.insert_many(map(order, range(1000)))
    db.orders.create_index("at")
    configure(chunk={"size": 100})
    assert examined() < 2100
    configure(chunk={"size": 100}, cursor="at", to="since")
    export(run)
    db.orders.insert_many(map(order, range(1000, 1005)))
    assert examined() < 100


@pytest.mark.parametrize("sparse", [False, True])
def test_no_document_is_lost_for_its_cursor(db, configure, run, sparse):
    def add(**cursors):
        db.orders.insert_many({"_id": name, "at": at} for name, at in cursors.items())

    db.orders.create_index("at", sparse=sparse)
    add(first=NOON, second=NOON, text="yesterday", stamp=Timestamp(1, 1))
    configure(cursor="at", lookback=60)
    assert "in 2 of the documents" in export(run)["warnings"][0]
    add(tied=NOON, late=NOON - timedelta(seconds=60), new=NOON + timedelta(hours=1))
    add(null=None, number=5, array=[NOON, NOON + timedelta(days=1)])
    db.orders.insert_one({"_id": "missing"})
    assert export(run)["rows"] == 7
    assert export(run)["rows"] == 0
    assert exported() == stored(db.orders)
    assert run("verify", "orders", "--source")[0] == 0
    db.orders.update_one({"_id": "missing"}, {"$set": {"paid": True}})
    assert export(run)["rows"] == 1


def test_ids_as_the_cursor_miss_neither_their_own_second_nor_another_type(db, configure, run):
    db.orders.insert_one({"_id": ObjectId(HEX)})
    configure(cursor="_id")
    export(run)
    db.orders.insert_many({"_id": each} for each in (ObjectId(HEX[:-2] + "01"), 1, True))
    assert [export(run)["rows"] for _ in range(2)] == [3, 0]
    assert exported() == stored(db.orders)


@pytest.mark.parametrize("target", ["parquet", "iceberg", "postgres", "mysql"])
def test_a_merge_keeps_one_row_for_each_id(db, configure, run, tmp_path, request, target):
    def merged(**settings):
        configure(cursor="meta.version", write="merge", chunk={"size": 20}, **settings)
        export(run)
        db.orders.update_many({"_id": {"$in": ["1", HEX, None]}}, {"$inc": {"meta.version": 1}})
        assert export(run)["rows"] == 3
        assert run("verify", "orders", "--source")[0] == 0

    ids = [*IDS, "case", "CASE"]
    db.orders.insert_many({"_id": each, "meta": {"version": 1}, **EVERY_TYPE} for each in ids)
    if target == "parquet":
        merged()
        found = column("document")
    elif target == "iceberg":
        catalog = {"uri": f"sqlite:///{tmp_path}/lake.db", "warehouse": f"file://{tmp_path}/lake"}
        merged(format="iceberg", to="raw.orders", catalog=catalog | {"name": "lake"})
        with load_catalog("lake", **catalog) as lake:
            found = lake.load_table("raw.orders").scan().to_arrow()["document"].to_pylist()
    else:
        with request.getfixturevalue("stack").database(target) as database:
            merged(format="sql", to=database.url)
            found = [text for (text,) in database.execute("SELECT CONCAT(document) FROM orders")]
    assert as_bson(found) == stored(db.orders)


def test_the_watermark_is_moved_in_extended_json(db, configure, run):
    def move(value):
        return run("watermark", "orders", "--set", value, "--reason", "r", "--actor", "al")

    db.orders.insert_many({"_id": n, "at": NOON + timedelta(days=n)} for n in range(3))
    configure(cursor="at")
    export(run)
    shown = run("watermark", "orders", "--json")[1]["watermark"]
    assert shown == '{"$date":"2024-05-03T12:00:00Z"}'
    for wrong in (
        "2024-05-05",
        '"2024-05-05"',
        '{"$date": "soon"}',
        '1, "$where": 1',
        "[]",
        '{"$date": null}',
    ):
        status, text = move(wrong)
        assert status == 2 and "extended JSON" in text
    db.orders.insert_many({"_id": n, "at": NOON + timedelta(days=n)} for n in range(3, 6))
    db.orders.insert_one({"_id": "undated"})
    assert "2 rows will be skipped" in move('{"$date": "2024-05-05T12:00:00"}')[1]
    export(run)
    assert sorted(column("_id")) == ['"undated"', "0", "1", "2", "5"]
    assert run("validate", "--connect")[0] == 0
    db.orders.delete_many({"at": {"$exists": True}})
    assert run("validate", "--connect")[0] == 0


def test_verify_finds_and_repairs_a_changed_document(db, configure, run):
    db.orders.insert_many({"_id": n, "total": n} for n in range(7))
    configure(format="avro")
    export(run)
    db.orders.update_one({"_id": 4}, {"$set": {"total": Int64(4)}})
    status, text = run("verify", "orders", "--source")
    assert status == 1 and "chunk 1: 1 of the source's 3 rows" in text
    assert run("verify", "orders", "--source", "--repair")[0] == 0
    assert run("verify", "orders", "--source")[0] == 0


def test_fields_are_lifted_also_for_earlier_rows_and_never_altered(db, configure, run):
    db.orders.insert_one({"_id": 1, "total": Decimal128("1.5"), "to": {"city": "Oslo"}, "v": 1})
    configure(cursor="v")
    export(run)
    db.orders.insert_one({"_id": 2, "total": 7, "v": 2})
    configure(cursor="v", types={"total": "decimal(10,2)", "to.city": "string"})
    export(run)
    rows = dataset(Path("out")).sort_by("_id").select(["total", "to.city"]).to_pydict()
    assert rows == {"total": [Decimal("1.50"), Decimal("7.00")], "to.city": ["Oslo", None]}
    db.orders.insert_one({"_id": 3, "total": 0.125, "v": 3})
    status, text = run("export", "orders")
    assert status == 2 and "'total' holds a value that does not fit" in text and "125" not in text
    assert len(column("_id")) == 2


def test_a_pattern_exports_each_collection_as_it_can(db, configure, run):
    db.orders.insert_many({"_id": n, "at": NOON} for n in range(5))
    db["fs.files"].insert_one({"_id": 1})
    db.create_collection("empty")
    db.create_collection("recent", viewOn="orders", pipeline=[])
    db.create_collection("weather", timeseries={"timeField": "at"})
    configure(table=f"shop.{db.name}.*", to="out/{table}", cursor="at")
    status, report = run("export", "orders", "--json")
    assert status == 2 and "weather is a timeseries" in by_table(report, "reason")["weather"]
    assert by_table(report).keys() == {"orders", "files", "empty", "weather"}
    assert by_table(report, "note")["files"] == "replaced whole, as it has no at"
    for name in ("orders", "fs.files", "empty"):
        assert exported(f"out/{name}") == stored(db[name])
    configure(table=f"shop.{db.name}.fs.files", to="files")
    assert export(run)["rows"] == 1


def test_mistakes_are_named_with_no_password(mongodb, db, configure, run):
    db.orders.insert_one({"at": NOON})
    db.create_collection("recent", viewOn="orders", pipeline=[])
    mistakes = {
        "the user or password is wrong": {"url": mongodb.url(db).replace("reader", "nobody")},
        "grant it the role `read`": {"table": "shop.another.orders"},
        "order does not exist": {"table": "order"},
        "recent is a view": {"table": "recent"},
        "'updated', which is the `cursor`": {"cursor": "updated"},
        "cannot lift the field 'at' as date": {"types": {"at": "date"}},
    }
    for words, settings in mistakes.items():
        configure(**settings)
        for command in (("export", "orders"), ("validate", "--connect")):
            status, text = run(*command)
            assert status == 2 and words in " ".join(text.split()) and PASSWORD not in text


@pytest.mark.parametrize("fault", [{"closeConnection": True}, {"errorCode": 43}], ids=str)
def test_a_chunk_whose_cursor_is_lost_is_read_again(
    mongodb, db, configure, run, monkeypatch, fault
):
    monkeypatch.setattr("gatekeeper.databases.mongodb.session._BATCH_DOCUMENTS", 2)
    db.orders.insert_many({"_id": n} for n in range(5))
    configure()
    with failing(mongodb, "getMore", **fault):
        export(run)
    assert exported() == stored(db.orders)


def test_a_silent_connection_is_given_up(mongodb, db, monkeypatch):
    with Proxy(mongodb.port) as proxy:
        url = replace(mongodb, port=proxy.port).url(db) + "?directConnection=true"
        with connect(url) as session:
            monkeypatch.setattr(watchdog, "PATIENCE", 1)
            proxy.freeze()
            with pytest.raises(watchdog.Stalled):
                session.has_rows(Table(None, "orders"))


@pytest.mark.repeated
def test_slow_work_is_waited_for(mongodb, db):
    """Only the long run outlasts the watchdog's patience."""
    db.orders.insert_one({})
    delay = repetitions(short=300, long=int(watchdog.PATIENCE * 1500))
    with (
        connect(mongodb.url(db)) as session,
        failing(mongodb, "find", blockConnection=True, blockTimeMS=delay),
    ):
        assert session.has_rows(Table(None, "orders"))
