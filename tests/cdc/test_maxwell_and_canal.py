import pytest

from gatekeeper.cdc.reader import Reader
from gatekeeper.cdc.record import Row, Unreadable
from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.decision.ledger.ledger import Ledger
from gatekeeper.model.sources import SourceSettings
from tests.cdc.records import read, types

CREATE = "CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(20))"
COLUMNS = [{"name": "id", "type": "int", "signed": True}, {"name": "note", "type": "varchar"}]


def maxwell_ddl(sql, columns=COLUMNS, ts=1000, table="orders"):
    defined = {"database": "sales", "table": table, "columns": columns, "primary-key": ["id"]}
    names = {"database": "sales", "table": table}
    return {"type": "table-alter", **names, "def": defined, "sql": sql, "ts": ts}


def maxwell_row(data, **more):
    return {"type": "insert", "database": "sales", "table": "orders", "ts": 1, "data": data, **more}


def canal(sql="", es=1000, **more):
    names = {"database": "sales", "table": "orders"}
    return {"id": 1, **names, "isDdl": bool(sql), "type": "INSERT", "es": es, "sql": sql, **more}


def canal_row(**declared):
    return canal(mysqlType=declared, data=[dict.fromkeys(declared, "1")], pkNames=["id"])


def rules(*records):
    """The rules of each revision that the records give."""
    reader, ledger, history = Reader({}), Ledger(rulebook(Config())), []
    for offset, record in enumerate(records):
        content = read(record, reader, topic="cdc", offset=offset)
        history += ledger.decide(
            content.observation() if isinstance(content, Row) else content
        ).history
    return [[finding.rule for finding in entry.findings] for entry in history]


@pytest.mark.parametrize("ddl", [maxwell_ddl, canal])
def test_ddl_is_folded_once_however_often_it_comes(ddl):
    narrowed = ddl("ALTER TABLE orders CHANGE note memo VARCHAR(5)")
    assert rules(ddl(CREATE), narrowed, narrowed | {"id": 2}) == [
        [],
        ["column-renamed", "type-narrowed"],
    ]


def test_maxwells_definition_stands_in_for_a_table_first_met_in_an_alter():
    columns = [
        {"name": "id", "type": "int", "signed": False},
        {"name": "sum", "type": "decimal"},
        {"name": "code", "type": "char", "charset": "utf8mb4"},
        {"name": "at", "type": "datetime", "column-length": 3},
        {"name": "state", "type": "enum", "enum-values": ["a", "b'c"]},
    ]
    record = maxwell_ddl("ALTER TABLE orders ADD at DATETIME(3)", columns)
    (fallback,) = read(record).events[0].fallback
    assert list(types(fallback.shape).values()) == [
        *("uint32", "decimal(?,?)", "string(?)", "timestamp(3)", "enum('a','b''c')")
    ]
    assert {column.nullable for column in fallback.shape.columns} == {None}
    assert rules(record) == [[]]


def test_maxwells_first_alter_is_judged_against_its_old_definition():
    record = maxwell_ddl("ALTER TABLE orders DROP note", COLUMNS[:1])
    record["old"] = maxwell_ddl("")["def"]
    assert rules(record, record) == [[], ["column-dropped"]]


def test_canals_ddl_is_folded_onto_what_its_rows_showed():
    row = canal_row(id="int", note="varchar(20)")
    assert rules(row, canal("ALTER TABLE orders MODIFY note VARCHAR(5)")) == [[], ["type-narrowed"]]


def test_maxwells_statement_on_two_tables_is_one_script():
    first, second = (read(maxwell_ddl("DROP TABLE a, b", table=t), offset=ord(t)) for t in "ab")
    assert first.events[0].id == second.events[0].id


@pytest.mark.parametrize(
    "records",
    [
        [maxwell_ddl(CREATE), maxwell_row({"id": 1})],
        [maxwell_row({"id": 1, "note": "x"}), maxwell_row({"id": 1}, old={"note": "x"})],
        [maxwell_row({"id": 1, "note": "x"}, schema_id=3), maxwell_row({"id": 2}, schema_id=3)],
    ],
    ids=["by its DDL", "by an update to null", "by its schema id"],
)
def test_a_null_that_maxwell_left_out_is_told_from_a_drop(records):
    assert rules(*records) == [[]]


def test_a_column_missing_from_maxwells_rows_is_otherwise_dropped():
    rows = maxwell_row({"id": 1, "note": None}), maxwell_row({"id": 2})
    assert rules(*rows) == [[], ["column-dropped"]]


def test_canal_rows_carry_declared_types():
    rows = canal_row(id="int(11)", note="varchar(20)"), canal_row(id="int", note="varchar(5)")
    assert rules(canal(CREATE), *rows) == [[], ["type-narrowed"]]


@pytest.mark.parametrize(
    "record",
    [
        canal("ALTER USER app IDENTIFIED BY 'hunter2'"),
        canal(data=None, type="QUERY") | {"sql": "INSERT INTO orders VALUES (1)"},
        maxwell_row({}, type="bootstrap-start"),
    ],
)
def test_what_shows_no_table_is_passed_over(record):
    assert read(record) is None


@pytest.mark.parametrize(
    ("topic", "table"),
    [("cdc.eu", "eu.sales.orders"), ("maxwell", "maxwell.sales.orders"), ("", "sales.orders")],
)
def test_the_source_is_the_configured_one_or_the_topic(topic, table):
    reader = Reader({"eu": SourceSettings(topics=(r"^cdc\.",))})
    assert read(maxwell_row({"id": 1}), reader, topic=topic).table == table


@pytest.mark.parametrize("record", [maxwell_ddl(None), canal(CREATE) | {"sql": None}])
def test_ddl_with_no_statement_holds_its_table(record):
    with pytest.raises(Unreadable) as raised:
        read(record)
    assert raised.value.table == "sales.orders"


def test_every_row_of_a_canal_message_can_be_read():
    row = read(canal_row(id="int") | {"data": [{"id": "1"}, {"id": "2"}]})
    assert [each.values() for each in row.each()] == [{"id": "1"}, {"id": "2"}]


def test_a_row_older_than_a_statement_read_before_it_is_not_given_that_statements_column():
    reader, added = Reader({}), [*COLUMNS, {"name": "c", "type": "int", "signed": True}]
    alter = maxwell_ddl("ALTER TABLE orders ADD c int", added, ts=5000)
    read(alter | {"old": maxwell_ddl("")["def"]}, reader, topic="cdc", partition=1)
    shapes = [read(maxwell_row({"id": 1}, ts=ts), reader, topic="cdc").shape for ts in (4, 5, 6)]
    assert [list(shape.by_name)[1:] for shape in shapes] == [["note"], ["note"], ["note", "c"]]


def ticdc_row(**declared):
    """Its types come in any order, and its data in the table's."""
    return canal_row(**declared) | {"id": 0, "mysqlType": dict(reversed(declared.items()))}


@pytest.mark.parametrize(
    ("declared", "sent"),
    [
        ("DECIMAL(12,4) UNSIGNED", "decimal unsigned"),
        *((f"{name}(3)", name) for name in ("char", "varchar", "binary", "varbinary", "bit")),
        *((f"{name}(3)", name) for name in ("time", "datetime", "timestamp")),
        *((f"{name}('a')", name) for name in ("enum", "set")),
        ("FLOAT(7,2)", "float"),
        ("BOOL", "tinyint"),
        ("INT(5) ZEROFILL", "int unsigned zerofill"),
    ],
)
def test_ticdcs_types_are_of_any_size_and_still_show_another_type(declared, sent):
    created = canal(f"CREATE TABLE orders (id INT PRIMARY KEY, c {declared})")
    row = ticdc_row(id="int", c=sent)
    assert list(read(row).shape.by_name) == ["id", "c"]
    assert rules(created, row) == [[]]
    assert rules(created, row, ticdc_row(id="int", c="date"))[1]


def test_canals_own_bare_decimal_has_the_servers_default_size():
    assert types(read(canal_row(id="decimal")).shape) == {"id": "decimal(10,0)"}


def test_a_row_of_its_key_alone_is_a_delete_or_is_refused():
    whole, key = ticdc_row(id="int", note="varchar"), ticdc_row(id="int")
    for keyed in {}, {"pkNames": None}:
        deleted = read(key | keyed | {"type": "DELETE"})
        assert deleted.excerpt == "key"
    assert rules(whole, key | {"type": "DELETE"}) == [[]]
    assert rules(whole, key) == [[], ["column-dropped"]]
    with pytest.raises(Unreadable, match="only the row's key"):
        read(key | {"_tidb": {"commitTs": 1, "onlyHandleKey": True}})


def test_a_type_that_a_character_set_changed_is_no_change_in_canals_rows():
    created = canal("CREATE TABLE orders (id INT PRIMARY KEY, body TEXT) CHARSET latin1")
    converted = canal("ALTER TABLE orders CONVERT TO CHARSET utf8mb4", es=9000)
    row = canal_row(id="int", body="text")
    assert rules(created, row, converted, row | {"es": 19000}) == [[], ["type-widened"]]
    assert rules(created, row, canal_row(id="int", body="tinytext")) == [[], ["type-narrowed"]]


def test_a_minimal_delete_is_no_drop_and_hides_none():
    delete = maxwell_row({"id": 1}, type="delete", schema_id=3)
    whole, lacking = maxwell_row({"id": 1, "note": None}, schema_id=3), maxwell_row({"id": 2})
    assert rules(whole, delete, whole, delete, lacking) == [[], ["column-dropped"]]


@pytest.mark.parametrize(
    ("swapped", "found"),
    [
        (COLUMNS, []),
        (COLUMNS[:1], ["column-dropped"]),
        ([COLUMNS[0] | {"type": "smallint"}, COLUMNS[1]], ["type-narrowed"]),
    ],
)
def test_a_swap_that_maxwells_filter_hid_shows_in_its_next_definition(swapped, found):
    added = [*swapped, {"name": "qty", "type": "int"}]
    alter = maxwell_ddl("ALTER TABLE orders ADD qty int", added, ts=2000)
    alter["old"] = maxwell_ddl("", swapped)["def"]
    assert rules(maxwell_ddl(CREATE), alter, alter) == [[], [*found, "column-added"]]


def first_met(tool, *statements):
    """A table with `total decimal(10,2)` that nobody adopted, and then these ALTERs."""
    alters = [(f"ALTER TABLE orders {sql}", 9000 * n) for n, sql in enumerate(statements, start=1)]
    if tool == "ticdc":
        return ticdc_row(id="int", total="decimal"), *(canal(*each, id=0) for each in alters)
    columns = [COLUMNS[0], {"name": "total", "type": "decimal"}]
    old = {"old": maxwell_ddl("", columns)["def"]}
    return [maxwell_ddl(sql, columns, at) | old for sql, at in alters]


@pytest.mark.parametrize("tool", ["ticdc", "maxwell"])
def test_a_decimal_whose_scale_nothing_told_is_held_when_it_is_defined_anew(tool):
    assert "decimal-rescaled" in rules(*first_met(tool, "MODIFY total decimal(12,4)"))[-1]
    assert rules(*first_met(tool, "MODIFY id bigint")) == [[], ["type-widened"]]


def test_ticdcs_rows_lack_virtual_columns_and_a_vectors_size():
    sql = "CREATE TABLE orders (id INT PRIMARY KEY, n INT, twice INT AS (n * 2), v VECTOR(3))"
    created, row = canal(sql, id=0), ticdc_row(id="int", n="int", v="vector")
    assert rules(created, row) == [[]]
    assert "column-dropped" in rules(created, row, ticdc_row(id="int", v="vector"))[1]


@pytest.mark.parametrize(
    ("change", "harms"),
    [("DROP note, ADD note VARCHAR(20)", True), ("ADD n INT", False)],
)
def test_values_that_were_lost_in_gh_osts_copy_hold_the_table_at_the_swap(change, harms):
    copy = "CREATE TABLE _orders_gho LIKE orders"
    given_up = copy, "ALTER TABLE _orders_gho DROP note, ADD note text", "DROP TABLE _orders_gho"
    swap = "RENAME TABLE orders TO _orders_del, _orders_gho TO orders"
    script = CREATE, *given_up, copy, f"ALTER TABLE _orders_gho {change}", swap
    _, found = rules(*(canal(sql, 9000 * n) for n, sql in enumerate(script, start=1)))
    assert ("values-rewritten" in found) == harms
