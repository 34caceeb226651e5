"""What holds in every dialect."""

import json
from pathlib import Path

import pytest

from gatekeeper.ddl.catalog.catalog import Catalog
from gatekeeper.ddl.dialects import statements
from gatekeeper.ddl.fold import fold
from gatekeeper.model.errors import InputError
from gatekeeper.model.limits import MAX_COLUMNS, MAX_DEPTH, MAX_STATEMENT_CHARS
from gatekeeper.model.tables import Dialect
from tests.ddl.folding import START, Folder

every_dialect = pytest.mark.parametrize("dialect", list(Dialect))
TWO = "CREATE TABLE t (a int);\nCREATE TABLE u (b int);\n"


def script_of(dialect):
    name = "mysql" if dialect == "mariadb" else dialect
    return (Path(__file__).parent / f"scripts/{name}.sql").read_text(encoding="utf-8")


def steps(text, dialect):
    return list(fold(text, dialect, Catalog({}, "src"), START, database="db"))


def outline(text, dialect):
    return [
        (step.line, event.kind, event.table.rpartition(".")[2])
        for step in steps(text, dialect)
        for event in step.events
    ]


@pytest.mark.parametrize(
    ("dialect", "table"),
    [("mysql", "src.db.t"), ("postgres", "src.db.public.t"), ("sqlserver", "src.db.dbo.t")],
)
def test_an_event_carries_the_id_the_statement_and_its_place(dialect, table):
    text = f"-- first\nSET x = 1;\n\nCREATE TABLE t (a text DEFAULT '{'x' * 3000}');"
    (step,) = steps(text, Dialect(dialect))
    (event,) = step.events
    assert (step.line, event.table, event.route, event.dialect) == (4, table, "sql", dialect)
    assert event.position.order == (7, 1)
    assert event.ddl.startswith("CREATE TABLE t") and len(event.ddl) == 2000


@every_dialect
def test_a_statement_that_cannot_be_followed_marks_only_its_table_until_it_is_defined(dialect):
    text = f"""{TWO}ALTER TABLE t DROP COLUMN z;
        ALTER TABLE u ADD c int;
        ALTER TABLE t ADD c int;
        CREATE TABLE t (a int)"""
    assert outline(text, dialect)[2:] == [
        (3, "unfollowed", "t"),
        (4, "sighting", "u"),
        (5, "unfollowed", "t"),
        (6, "sighting", "t"),
    ]
    step = steps(text, dialect)[4]
    assert (step.events[0].cause, step.unreadable) == ("line 3: there is no column 'z'", None)


@every_dialect
def test_an_unseen_table_is_not_guessed_at_and_needs_no_shape_for_what_changes_no_column(dialect):
    text = """CREATE UNIQUE INDEX i ON t (a); GRANT SELECT ON t TO reader;
        ALTER TABLE t ADD CONSTRAINT f FOREIGN KEY (a) REFERENCES u (b);
        ALTER TABLE t DROP CONSTRAINT f;
        ALTER TABLE t ADD c int"""
    assert outline(text, dialect) == [(4, "unfollowed", "t")]


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("mysql", "CREATE TABLE t LIKE unseen"),
        ("mysql", "RENAME TABLE t TO old, unseen TO t"),
        ("postgres", "CREATE TABLE t (LIKE unseen)"),
        ("postgres", "DROP TABLE t; ALTER TABLE unseen RENAME TO t"),
        ("sqlserver", "DROP TABLE t EXEC sp_rename 'unseen', 't'"),
        ("sqlserver", "DROP TABLE t SELECT * INTO t FROM unseen"),
    ],
)
def test_a_table_made_from_an_unseen_one_is_unknown(dialect, text):
    events = [event for event in outline(TWO + text, Dialect(dialect)) if event[2] == "t"]
    assert events[-1] == (3, "unfollowed", "t")


def test_renames_are_net_of_the_statement():
    *_, step = steps(f"{TWO}RENAME TABLE t TO spare, u TO t, spare TO other.v", Dialect.MYSQL)
    gone, *seen = step.events
    assert (gone.kind, gone.table, gone.renamed_to) == ("dropped", "src.db.u", "src.db.t")
    assert {event.table: list(event.shape.by_name) for event in seen} == {
        "src.db.t": ["b"],
        "src.other.v": ["a"],
    }


@every_dialect
def test_truncate_and_drop_database_are_reported(dialect):
    *_, emptied, dropped = steps(f"{TWO}TRUNCATE TABLE t; DROP DATABASE db", dialect)
    assert [event.kind for event in emptied.events] == ["rows-removed"]
    assert [(e.kind, e.database) for e in dropped.events] == [("database-dropped", "src.db")]


@every_dialect
@pytest.mark.parametrize(
    "text",
    [
        "secret words, not SQL",
        "CREATE TABEL secret (a int)",
        "ALTER TABLE",
        "DROP TABLE",
        "INSERT INTO t VALUES ('secret",
        "/* secret",
        "'secret'",
        "{}",
        "\0",
        "<<<<<<< secret",
    ],
)
def test_text_that_is_tied_to_no_table_is_an_error_with_its_line(dialect, text):
    with pytest.raises(InputError, match=r"^line 3: ") as raised:
        steps(TWO + text, dialect)
    assert "secret" not in str(raised.value)


@every_dialect
@pytest.mark.parametrize(
    "text",
    [
        "ALTER TABLE t ADD c int 'secret'",
        "ALTER TABLE t ADD c int 4111",
        "ALTER TABLE t ADD c int DEFAULT 'secret",
        "ALTER TABLE t ADD c int /* secret",
        "ALTER TABLE t ADD c varchar(9",
        "ALTER TABLE t",
        "ALTER TABLE t FROB",
        "CREATE TABLE t (a int",
        "CREATE TABLE t (a int,, b int)",
    ],
)
def test_bad_syntax_marks_the_table_and_quotes_no_value(dialect, text):
    *_, step = steps(TWO + text, dialect)
    (event,) = step.events
    assert event.cause == f"line 3: {step.unreadable}"
    assert "secret" not in event.cause and "4111" not in event.cause


@every_dialect
def test_ddl_is_not_lost_in_an_unclosed_quote(dialect):
    with pytest.raises(InputError, match="line 3: a quote is never closed"):
        steps(f"{TWO}ALTER TABLE t ADD c char DEFAULT 'x; DROP TABLE u", dialect)


@pytest.mark.parametrize("dialect", [Dialect.MYSQL, Dialect.POSTGRES])
@pytest.mark.parametrize("first", ["CREATE INDEX i ON u (b)", "INSERT INTO u VALUES (1)", "BEGIN"])
def test_ddl_is_not_lost_behind_a_missing_semicolon(dialect, first):
    assert outline(f"{TWO}{first}\nALTER TABLE t DROP a", dialect)[-1][1:] == ("unfollowed", "t")


@every_dialect
def test_a_byte_order_mark_and_other_line_ends_change_nothing(dialect):
    text = script_of(dialect)
    assert steps("\ufeff" + text.replace("\n", "\r\n"), dialect) == steps(text, dialect)


@pytest.mark.parametrize("dialect", [Dialect.MYSQL, Dialect.POSTGRES])
def test_statements_sent_one_by_one_do_what_the_script_does(dialect):
    whole, apart = Folder(dialect), Folder(dialect)
    whole.run(text := script_of(dialect))
    apart.run(
        *(each.text for each in statements(text, dialect) if not each.text.startswith("COPY"))
    )
    assert apart.tables == whole.tables
    assert not any(isinstance(shape, str) for shape in whole.tables.values())
    assert all(json.loads(record)["version"] == 1 for record in apart.records.values())


@every_dialect
@pytest.mark.parametrize(
    ("columns", "limit"),
    [
        (", ".join(f"c{n} int" for n in range(MAX_COLUMNS + 1)), "4096 columns"),
        (f"a int DEFAULT {'(' * MAX_DEPTH}1{')' * MAX_DEPTH}", "64 deep"),
        (f"a text DEFAULT '{'x' * MAX_STATEMENT_CHARS}'", "1,000,000 characters"),
    ],
    ids=["columns", "depth", "size"],
)
def test_a_table_over_a_limit_is_refused(dialect, columns, limit):
    (step,) = steps(f"CREATE TABLE t ({columns})", dialect)
    assert step.events[0].kind == "unfollowed"
    assert f"limit of {limit}" in step.unreadable


@every_dialect
def test_data_of_any_size_is_skipped(dialect):
    rows = ",".join([f"(-1.5,'{'x;' * 500}',NULL)"] * (MAX_STATEMENT_CHARS // 900))
    assert len(steps(f"INSERT INTO t VALUES {rows};\n{TWO}", dialect)) == 2


def test_a_chain_that_would_overflow_postgresqls_parser_is_refused():
    (step,) = steps(f"CREATE TABLE t (a int DEFAULT {'1+' * 50_000}1)", Dialect.POSTGRES)
    assert "over the limit" in step.unreadable
