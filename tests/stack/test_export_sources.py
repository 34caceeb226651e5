"""Exports, probes and target checks on the real databases, with local state."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import pytest

from gatekeeper.config.sections import Config
from gatekeeper.databases.connect import connect
from gatekeeper.databases.session import Query, Table
from gatekeeper.databases.target import check_target
from gatekeeper.export.progress import Committed, Waiting
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.errors import Held, InputError, Unavailable
from gatekeeper.model.tables import Dialect
from gatekeeper.operations import adoption
from tests.export.shop import dataset
from tests.stack.databases import DIALECTS
from tests.stack.handle import unique
from tests.stack.servers import HOST, free_port

pytestmark = pytest.mark.stack

ID = "9b2f6c1e-0d4a-4f7b-8a35-6e1c2d3f4a5b"
MOMENT = datetime(2024, 2, 29, 23, 59, 59, 123456)
WIDE = "9" * 35 + "." + "1" * 30
STAMP, ZONED = pa.timestamp("us"), pa.timestamp("us", "UTC")

# The declaration, the value in SQL, and what must arrive.
COMMON = [
    ("bigint", "-9223372036854775808", pa.int64(), -(2**63)),
    ("decimal(10,2) DEFAULT 1.5", "-12345678.90", pa.decimal128(10, 2), Decimal("-12345678.90")),
    ("decimal(65,30)", WIDE, pa.decimal256(65, 30), Decimal(WIDE)),
    ("float4", "16777215", pa.float32(), 16777215.0),
    ("double precision", "0.30000000000000004", pa.float64(), 0.1 + 0.2),
    ("varchar(9) DEFAULT 'it''s'", "'🙂 ü''\t'", pa.string(), "🙂 ü'\t"),
    ("text", "repeat('x', 300)", pa.string(), "x" * 300),
    ("date DEFAULT '2020-01-02'", "'9999-12-31'", pa.date32(), date.max),
    ("bit(3) DEFAULT b'101'", "b'011'", pa.string(), "011"),
]
MYSQL = [
    *COMMON,
    ("tinyint(1) DEFAULT true", "-128", pa.int8(), -128),
    ("mediumint unsigned", "16777215", pa.uint32(), 2**24 - 1),
    ("int(6) zerofill", "42", pa.uint32(), 42),
    ("bigint unsigned", "18446744073709551615", pa.uint64(), 2**64 - 1),
    ("datetime(6) DEFAULT CURRENT_TIMESTAMP(6)", f"'{MOMENT}'", STAMP, MOMENT),
    ("datetime", "'0000-00-00'", STAMP, None),
    ("timestamp(6) NULL", "'2024-03-01 01:59:59.123456'", ZONED, MOMENT.replace(tzinfo=UTC)),
    ("time(6)", "'-838:59:58.000001'", pa.duration("us"), -timedelta(0, 3020398, 1)),
    ("year", "2155", pa.int16(), 2155),
    ("enum('a','it''s') DEFAULT 'a'", "'it''s'", pa.string(), "it's"),
    ("set('a','b')", "'a,b'", pa.string(), "a,b"),
    ("varchar(5) CHARACTER SET latin1", "'é'", pa.string(), "é"),
    ("varbinary(4) DEFAULT 'ab'", "x'fbfe00ff'", pa.binary(), b"\xfb\xfe\0\xff"),
    ("mediumblob", "repeat('y', 70000)", pa.binary(), b"y" * 70000),
]
TYPES = {
    "mysql": [*MYSQL, ("json", "'{\"a\": [1]}'", pa.json_(), '{"a": [1]}')],
    "mariadb": [
        *MYSQL,
        ("uuid", f"'{ID}'", pa.uuid(), UUID(ID)),
        ("inet6", "'2001:db8::1'", pa.string(), "2001:db8::1"),
    ],
    "postgres": [
        *COMMON,
        ("boolean DEFAULT true", "false", pa.bool_(), False),
        ("numeric", "1e-40", pa.string(), f"0.{'0' * 39}1"),
        ("money", "-12.34", pa.decimal128(19, 2), Decimal("-12.34")),
        ("oid", "4294967295", pa.uint32(), 2**32 - 1),
        ("char(4)", "'ab'", pa.string(), "ab  "),
        ("bytea", r"'\x00ff'", pa.binary(), b"\0\xff"),
        ("timestamp DEFAULT now()", f"'{MOMENT}'", STAMP, MOMENT),
        ("timestamptz", "'2024-03-01 01:59:59.123456+02'", ZONED, MOMENT.replace(tzinfo=UTC)),
        ("time", "'23:59:59.123456'", pa.time64("us"), time(23, 59, 59, 123456)),
        ("timetz", "'10:00+02'", pa.string(), "10:00:00+02"),
        ("interval", "'1 month 2 days'", pa.string(), "1 mon 2 days"),
        ("uuid", f"'{ID}'", pa.uuid(), UUID(ID)),
        ("json", "'{\"a\":1}'", pa.json_(), '{"a":1}'),
        ("jsonb", "'{\"a\":1}'", pa.json_(), '{"a": 1}'),
        ("inet", "'192.0.2.0/24'", pa.string(), "192.0.2.0/24"),
        ("mood DEFAULT 'calm'", "'glad'", pa.string(), "glad"),
        ("price", "1.5", pa.decimal128(6, 3), Decimal("1.500")),
        ("place", "ROW('x', 1)", pa.json_(), '{"zip": 1, "city": "x"}'),
        ("int[]", "'{1,NULL}'", pa.list_(pa.int32()), [1, None]),
        ("varchar(3)[]", "'{}'", pa.list_(pa.string()), []),
        ("numeric(4,1)[]", "'{1.5}'", pa.list_(pa.decimal128(4, 1)), [Decimal("1.5")]),
        ("uuid[]", f"'{{{ID}}}'", pa.list_(pa.uuid()), [UUID(ID)]),
        ("jsonb[]", "ARRAY['[1]'::jsonb]", pa.list_(pa.json_()), ["[1]"]),
        ("mood[]", "'{calm}'", pa.list_(pa.string()), ["calm"]),
        ("place[]", "'{\"(x,1)\"}'", pa.list_(pa.json_()), ['{"zip": 1, "city": "x"}']),
    ],
}
OWN_TYPES = [
    "CREATE TYPE mood AS ENUM ('calm', 'glad')",
    "CREATE DOMAIN price AS numeric(6,3)",
    "CREATE TYPE place AS (city text, zip int)",
]


@pytest.fixture(params=DIALECTS)
def db(request, stack):
    with stack.database(request.param) as database:
        yield database


@pytest.fixture
def postgres(stack):
    with stack.database("postgres") as database:
        yield database


def export(db, home, *, wait=False, on_progress=None, **given):
    table = {} if "query" in given else {"table": f"src.{db.name}.t"}
    settings = {"url": db.url, "to": str(home / "out")} | table | given
    config = Config.model_validate({"state_dir": home / "state", "exports": {"t": settings}})
    with Gate(config, "t") as gate:
        manifest = run_export(config, "t", gate, wait=wait, on_progress=on_progress)
    return manifest if "format" in given else dataset(home / "out").sort_by("id")


def create_every_type(db):
    types = TYPES[db.dialect]
    columns = ", ".join(f"c{n} {declared}" for n, (declared, *_) in enumerate(types))
    ddl = [
        *OWN_TYPES * (db.dialect == "postgres"),
        f"CREATE TABLE t (id int PRIMARY KEY, {columns})",
    ]
    session = ["SET time_zone = '+02:00', sql_mode = ''"] * (db.dialect != "postgres")
    values = ", ".join(value for _, value, *_ in types)
    db.execute(*session, *ddl, f"INSERT INTO t VALUES (1, {values}), (2{', NULL' * len(types)})")
    return ddl


@pytest.mark.parametrize("query", [{}, {"query": "SELECT * FROM t;"}], ids=["table", "query"])
def test_types_arrive_exactly(db, tmp_path, query):
    create_every_type(db)
    table = export(db, tmp_path, **query)
    for n, (declared, _, arrow_type, value) in enumerate(TYPES[db.dialect]):
        # MariaDB's result does not tell a UUID from its text.
        if query and (db.dialect, declared) == ("mariadb", "uuid"):
            arrow_type, value = pa.string(), ID
        column = table[f"c{n}"]
        assert (column.type, column.to_pylist()) == (arrow_type, [value, None]), declared
    read = duckdb.execute("FROM read_parquet(?)", [f"{tmp_path}/out/*.parquet"])
    assert len(read.fetchall()) == 2


@pytest.mark.parametrize("format_", ["avro", "csv"])
def test_every_type_can_be_written_and_rewritten_in_the_other_formats(db, tmp_path, format_):
    create_every_type(db)
    first = export(db, tmp_path, format=format_, cursor="id")
    db.execute("ALTER TABLE t ADD zone int", "INSERT INTO t (id) VALUES (3)")
    second = export(db, tmp_path, format=format_, cursor="id")
    assert [part.rows for part in second.parts] == [2, 1] and second.parts[0] != first.parts[0]


def test_a_probe_gives_the_shape_that_the_ddl_gives(db):
    script = ";\n".join(create_every_type(db))
    dumped = adoption.from_dump({"dump.sql": script}, Dialect(db.dialect), "src", db.name)
    probed = adoption.from_database(db.url, "src", None)
    assert list(probed.sightings) == list(dumped.sightings) != []
    for table, sighting in probed.sightings.items():
        assert sighting.shape.model_dump() == dumped.sightings[table].shape.model_dump()


@pytest.mark.parametrize("rest", ["", "WHERE false", "UNION ALL SELECT *, 1 FROM t"])
def test_a_postgres_query_has_the_shape_of_a_view_of_it(postgres, rest):
    create_every_type(postgres)
    postgres.execute(
        'CREATE SCHEMA "odd COLLATE one"',
        'CREATE DOMAIN "odd COLLATE one".code AS varchar(3) COLLATE "POSIX"',
        'ALTER TABLE t ADD "o""dd" "odd COLLATE one".code, ADD sorted varchar(4) COLLATE "POSIX",'
        " ADD span interval day to second(2), ADD at timestamp(3), ADD free bpchar, ADD b varbit",
    )
    computed = "random(), 'a' AS unknown, NULL AS nothing, sum(c1) OVER (), c1 * 2 AS doubled, t"
    query = f"SELECT *, {'1 AS one' if 'UNION' in rest else computed} FROM t {rest}"
    postgres.execute(f"CREATE VIEW v AS {query}")
    with connect(postgres.url) as session, session.holding(Query(query)) as described:
        view = session.describe(Table(None, "v"))
    assert described.shape.model_dump() == view.shape.model_dump()


def test_every_way_of_chunking_gives_every_row_once(db, tmp_path):
    binary, stamp = (
        ("uuid", "timestamptz") if db.dialect == "postgres" else ("binary(2)", "datetime")
    )
    rows = [
        (
            n * 10**15,
            f"'{UUID(int=n**9)}'" if db.dialect == "postgres" else f"x'{n * 1021:04x}'",
            ["NULL", "'a'", "'A'", "'o''x'", "'é'", r"'\\'"][n % 6],
            f"'{2000 + n % 7}-01-0{1 + n % 2} 00:00:00'" if n % 5 else "NULL",
            f"{n % 9}.000000000000000000{n % 4}",
        )
        for n in range(1, 61)
    ]
    db.execute(
        f"CREATE TABLE t (id bigint PRIMARY KEY, b {binary}, w varchar(9), d {stamp},"
        " x decimal(30,20))",
        f"INSERT INTO t VALUES {', '.join('(' + ', '.join(map(str, row)) + ')' for row in rows)}",
    )
    ways = [{}, {"column": "b"}, {"column": "w"}, {"column": ["w", "d", "x"]}, {"column": "x"}]
    for chunk in [*ways, {"column": "d", "days": 1}]:
        table = export(db, tmp_path, chunk={"size": 7} | chunk, parallel=3)
        assert table["id"].to_pylist() == [row[0] for row in rows], chunk
        assert len(list((tmp_path / "out").glob("*.parquet"))) > 2, chunk

    export(db, tmp_path, cursor="d")
    db.execute(f"INSERT INTO t (id, d) VALUES ({10**18}, '2006-01-02'), (5, '2030-01-01')")
    assert len(export(db, tmp_path, cursor="d")) == 62


def sessions(db):
    if db.dialect == "postgres":
        found = "pid FROM pg_stat_activity WHERE datname = current_database()"
        return db.execute(
            f"SELECT {found} AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
        )
    found = "id FROM information_schema.processlist WHERE db = DATABASE()"
    return db.execute(f"SELECT {found} AND id <> CONNECTION_ID()")


def create_orders(db):
    rows = ", ".join(f"({n}, {n})" for n in range(10))
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY, total decimal(10,2))", f"INSERT INTO t VALUES {rows}"
    )


def test_a_held_export_blocks_no_ddl_and_sees_the_revert(db, tmp_path):
    create_orders(db)
    impatient = (
        "SET lock_timeout = '20s'" if db.dialect == "postgres" else "SET lock_wait_timeout = 20"
    )
    steps = {
        Committed: "ALTER TABLE t RENAME COLUMN total TO amount",
        Waiting: "ALTER TABLE t RENAME COLUMN amount TO total",
    }

    def on_progress(event):
        if statement := steps.pop(type(event), None):
            db.execute(impatient, statement)

    table = export(db, tmp_path, chunk={"size": 2}, wait=True, on_progress=on_progress)
    assert (steps, table.column_names, len(table)) == ({}, ["id", "total"], 10)


def test_a_lost_connection_is_made_again(db, tmp_path):
    create_orders(db)
    kill = "SELECT pg_terminate_backend({}, 20000)" if db.dialect == "postgres" else "KILL {}"
    killed = []

    def on_progress(event):
        if isinstance(event, Committed) and event.done == 3:
            killed.append(max(sessions(db)))
            db.execute(kill.format(*killed[0]))

    assert len(export(db, tmp_path, chunk={"size": 2}, on_progress=on_progress)) == 10
    assert killed


def test_a_rescaled_column_holds_a_query(db, tmp_path):
    create_orders(db)
    export(db, tmp_path, query="SELECT id, total AS amount FROM t")
    retype = "ALTER total TYPE" if db.dialect == "postgres" else "MODIFY total"
    db.execute(f"ALTER TABLE t {retype} decimal(12,4)")
    with pytest.raises(Held, match=r"amount: decimal\(10,2\) became decimal\(12,4\)"):
        export(db, tmp_path, query="SELECT id, total AS amount FROM t")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT nope FROM t", "nope"),
        ("SELECT id, id FROM t", "id"),
        ("DELETE FROM t", "syntax"),
    ],
)
def test_a_bad_query_is_explained_and_changes_nothing(db, tmp_path, query, message):
    create_orders(db)
    with pytest.raises(InputError, match=message):
        export(db, tmp_path, query=query)
    assert db.execute("SELECT count(*) FROM t") == [(10,)]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("'infinity'::date", "'v' holds a value"),
        ("'-infinity'::date", "'v' holds a value"),
        ("'infinity'::timestamp", "infinite|'v' holds a value"),
        ("'-infinity'::timestamptz", "infinite|'v' holds a value"),
        ("'NaN'::numeric(4,1)", "'v' holds a value"),
        ("ARRAY[[1, 2], [3, 4]]", "several dimensions"),
        ("('hunter' || n)::int", "the statement failed"),
    ],
)
def test_a_value_that_cannot_arrive_exactly_is_refused(postgres, tmp_path, value, message):
    query = f"SELECT n AS id, {value} AS v FROM generate_series(1, 2) n"
    with pytest.raises(InputError, match=message) as raised:
        export(postgres, tmp_path, query=query)
    assert "hunter" not in str(raised.value)


def test_a_value_that_arrow_has_no_room_for_is_exported_as_text(postgres, tmp_path):
    odd = {
        "date": "-infinity",
        "timestamptz": "infinity",
        "numeric(4,1)": "NaN",
        "time": "24:00:00",
    }
    values = ", ".join(f"'{text}'::{of} AS c{n}" for n, (of, text) in enumerate(odd.items()))
    types = {f"c{n}": "string" for n in range(len(odd))}
    table = export(postgres, tmp_path, query=f"SELECT 1 AS id, {values}", types=types)
    assert [table[name][0].as_py() for name in types] == list(odd.values())


def test_a_failed_connection_is_explained_without_its_password(db):
    scheme = db.url.partition("://")[0]
    for error, address in [
        (Unavailable, f"{HOST}:{free_port()}/x"),
        (InputError, f"{HOST}:{db.port}/{unique('missing')}"),
        (InputError, f"{HOST}:port/x"),
        (InputError, f"{HOST}:{db.port}/{db.name}?unknown=hunter2"),
    ]:
        with pytest.raises(error) as raised:
            connect(f"{scheme}://nobody:hunter2@{address}")
        assert "hunter2" not in str(raised.value)


def test_the_statements_that_a_target_check_gives_mend_the_target(db):
    identity = "GENERATED ALWAYS AS IDENTITY" if db.dialect == "postgres" else "AUTO_INCREMENT"
    db.execute(
        f"CREATE TABLE sink (own int {identity} PRIMARY KEY, total decimal(8,2) DEFAULT 1,"
        " name varchar(99) NOT NULL, spare int, kind int NOT NULL DEFAULT 0, tenant int NOT NULL)"
    )
    added = ["uint64", "uuid", "json", "timestamptz(3)", "enum('a')", "list<int32?>", "boolean"]
    types = {"total": "decimal(10,2)", "name": "string(40)"} | {f"new {t}": t for t in added}
    shape = ColumnSet(columns=[Column(name=n, type=t, nullable=True) for n, t in types.items()])
    findings = check_target(db.url, "sink", shape)
    assert [finding.column for finding in findings] == [*types, "tenant"]
    db.execute(*(finding.hint for finding in findings))
    assert check_target(db.url, "sink", shape) == ()
