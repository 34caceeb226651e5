"""Values from each database into each: they arrive exactly, or the export stops."""

from itertools import product

import pyarrow as pa
import pytest

from gatekeeper.config.exports import Write
from gatekeeper.export.evolution.evolution import Evolution
from gatekeeper.export.manifest import Manifest
from gatekeeper.export.sinks.sink import Load
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import InputError
from tests.export.sinks.sql import fixtures
from tests.stack.databases import DIALECTS
from tests.stack.test_export_sources import TYPES, create_every_type

pytestmark = pytest.mark.stack
databases, between, mart = fixtures.databases, fixtures.between, fixtures.mart


@pytest.mark.parametrize(("source", "target"), list(product(DIALECTS, repeat=2)))
def test_every_type_of_each_database_arrives_in_each(between, source, target):
    mart = between(source, target, table="t", into="orders", write="merge")
    create_every_type(mart.source)
    for _ in range(2):  # The second run judges the table that the first has made, and updates it.
        mart.export()
    with mart.sink() as sink:
        found = pa.Table.from_batches(sink.read()).sort_by("id")
    for n, (declared, _, of, value) in enumerate(TYPES[source]):
        assert (found[f"c{n}"].type, found[f"c{n}"].to_pylist()) == (of, [value, None]), declared
    if source == target:
        # These become text, bytes or a wider number; PyMySQL reads a FLOAT to six digits.
        other = ("money", "place", "mood[]", "datetime")
        alike = [f"c{n}" for n, t in enumerate(TYPES[source]) if not t[0].startswith(other)]
        select = f"SELECT {', '.join(alike)} FROM {{}} ORDER BY id"
        assert mart.target.execute(select.format("orders")) == mart.source.execute(
            select.format("t")
        )


@pytest.mark.parametrize(
    ("target", "own"), [("postgres", ""), ("mariadb", ""), ("mysql", ""), ("mysql", "point")]
)
def test_a_spatial_value_arrives_as_its_bytes(between, target, own):
    mart = between("mysql", target, write="merge")
    table = "CREATE TABLE orders (id int PRIMARY KEY, place point)"
    mart.source.execute(table, "INSERT INTO orders VALUES (1, POINT(1, 2)), (2, NULL)")
    if own:
        mart.target.execute(table)
    for _ in range(2):
        mart.export()
    assert mart.is_equal()


def test_a_numeric_key_takes_its_new_scale(between):
    mart = between("postgres", "postgres", write="merge")
    mart.source.execute(
        "CREATE TABLE orders (id numeric PRIMARY KEY)", "INSERT INTO orders VALUES (1.0)"
    )
    mart.export()
    mart.source.execute("UPDATE orders SET id = 1.00")
    mart.export()
    assert mart.target.execute("SELECT id::text FROM orders") == [("1.00",)]


# The target's column, what is known of the rows' type, and a value that must not pass.
SECRET = "4711"
ANYWHERE = [
    ("varchar(4)", "string(?)", pa.array([f"{SECRET} "])),
    ("varchar(9) NOT NULL", "string(?)", pa.array([None], pa.string())),
    ("decimal(10,2)", "decimal(?,?)", pa.array([f"{SECRET}.001"])),
    ("time(3)", "time(?)", pa.array([4711], pa.duration("us"))),
]
MYSQL = [
    ("char(9)", "string(9)", pa.array([f"{SECRET} "])),
    ("binary(9)", "bytes(9)", pa.array([SECRET.encode()])),
    ("tinytext", "string(255)", pa.array([SECRET + "é" * 200])),
    ("double", "float64", pa.array([float("nan")])),
    ("date", "date", pa.array([4_711_000], pa.date32())),
    ("time", "time(0)", pa.array([4711 * 3600 * 10**6], pa.duration("us"))),
    ("timestamp(6) NULL", "timestamptz(6)", pa.array([4711 * 10**12], pa.timestamp("us", "UTC"))),
    ("decimal(9,2) unsigned", "int16", pa.array([-4711], pa.int16())),
    ("enum('a')", "enum(?)", pa.array(["A"])),
]
REFUSED = {
    "mysql": [*MYSQL, ("json", "json", pa.array([f"[{SECRET}.00000000000000001]"], pa.json_()))],
    "mariadb": MYSQL,
    "postgres": [
        ("char(9)", "string(9)", pa.array([SECRET])),
        ("text", "string", pa.array([f"{SECRET}\0"])),
        ("time", "time(6)", pa.array([4711 * 3600 * 10**6], pa.duration("us"))),
        ("jsonb", "json", pa.array([f'{{"a": {SECRET}, "a": 2}}'], pa.json_())),
        ("json", "json", pa.array([f"{{{SECRET}"], pa.json_())),
    ],
}


@fixtures.also_mariadb
def test_a_value_that_the_server_would_alter_is_refused_and_not_quoted(mart):
    cases = [*ANYWHERE, *REFUSED[mart.target.dialect]]
    manifest = Manifest(export="orders", table="orders", format="sql", lineage="")
    with mart.sink(url="sqlite:///unread.db") as sink, sink.writing(mart.home):
        for own, declared, values in cases:
            mart.target.execute("DROP TABLE IF EXISTS orders", f"CREATE TABLE orders (v {own})")
            batch = pa.record_batch({"v": values})
            shape = ColumnSet(columns=(Column(name="v", type=declared),), key=())
            load = Load(Write.REPLACE, shape, Evolution.afresh(batch.schema))
            with pytest.raises(InputError, match="the column 'v'") as refusal:
                part = sink.stage(load, 0, "", [batch])
                sink.commit(load, [part], manifest)
                pytest.fail(f"{own} took it")
            assert SECRET not in str(refusal.value), own
            assert mart.target.execute("SELECT * FROM orders") == [], own


def test_a_row_that_breaks_the_users_constraint_is_not_quoted(mart):
    table = "CREATE TABLE orders (id int PRIMARY KEY, code varchar(9) {})"
    mart.source.execute(table.format(""), f"INSERT INTO orders VALUES (1, '{SECRET}')")
    mart.target.execute(table.format("CHECK (code = 'a')"))
    with pytest.raises(InputError, match="violates") as refusal:
        mart.export()
    assert SECRET not in str(refusal.value).rpartition(":")[2]


def test_names_stay_text_and_are_never_cut(mart):
    odd, quoted = "a\"b`c'd%s;\\", '"a""b`c\'d%s;\\"'
    mart.source.execute(
        f"CREATE TABLE orders ({quoted} int PRIMARY KEY, s int, t int)",
        "INSERT INTO orders VALUES (0, 1, 2)",
    )
    for _ in range(2):
        mart.export(into=odd, write="merge")
    name = quoted if mart.postgres else f"`{odd.replace('`', '``')}`"
    assert mart.target.execute(f"SELECT {name}, s, t FROM {name}") == [(0, 1, 2)]
    with pytest.raises(InputError, match="cannot have the name"):
        mart.export(into="é" * (32 if mart.postgres else 65))
