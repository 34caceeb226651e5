"""What a change of columns does to the rows that earlier runs exported, with no DDL to read."""

from contextlib import nullcontext
from decimal import Decimal
from shutil import rmtree

import pytest

from gatekeeper.config.sections import Config
from gatekeeper.export.progress import Warned
from gatekeeper.export.run import run_export
from gatekeeper.gate.gate import Gate
from gatekeeper.model.errors import Held
from tests.export.shop import dataset

pytestmark = pytest.mark.stack


class Exported:
    """The table `t (id, seen, v)`, and its incremental export, which no drift pauses."""

    def __init__(self, database, home):
        self.sql, self.url, self.home = database.execute, database.url, home
        self.settings, self.warnings = {"cursor": "seen", "on_drift": "continue"}, []

    def begin(self, declared, *values):
        rows = ", ".join(f"({n}, {n}, {value})" for n, value in enumerate(values, 1))
        self.sql(
            f"CREATE TABLE t (id int PRIMARY KEY, seen int, v {declared})",
            f"INSERT INTO t VALUES {rows}",
        )
        self.run()

    def run(self, **options):
        export = {"url": self.url, "table": "shop.t", "to": str(self.home / "out")} | self.settings
        config = Config.model_validate({"state_dir": self.home / "state", "exports": {"t": export}})
        with Gate(config, "t") as gate:
            run_export(config, "t", gate, wait=False, on_progress=self._hear, **options)

    def column(self, name="v"):
        return dataset(self.home / "out").sort_by([("id", "ascending")])[name].to_pylist()

    def in_source(self, name="v"):
        return [value for (value,) in self.sql(f"SELECT {name} FROM t ORDER BY id")]

    def files(self):
        return {file.name: file.read_bytes() for file in self.home.glob("out/*.parquet")}

    def _hear(self, event):
        if isinstance(event, Warned):
            self.warnings.append(event.message)


@pytest.fixture(scope="module")
def postgres(stack):
    with stack.database("postgres") as database:
        yield database


@pytest.fixture
def t(postgres, tmp_path):
    postgres.execute("DROP TABLE IF EXISTS t")
    return Exported(postgres, tmp_path)


@pytest.mark.parametrize(
    ("declared", "values", "action"),
    [
        ("bigint", [1767225600, 1], "ALTER v TYPE timestamptz USING to_timestamp(v)"),
        (
            "timestamp",
            ["'2026-01-01'", "NULL"],
            "ALTER v TYPE timestamptz USING v AT TIME ZONE 'America/New_York'",
        ),
        ("int", [2, 1], "ALTER v TYPE boolean USING v = 1"),
        ("float8", [0.1, 0.2], "ALTER v TYPE numeric"),
        ("int", [2, 1], "ALTER v TYPE bigint USING v * 100"),
        ("int", [2, 1], "ALTER v TYPE int USING v * 100"),
        ("numeric(10,4)", [1.2345, 1], "ALTER v TYPE numeric(10,2)"),
        ("timestamp(6)", ["'2026-01-01 00:00:00.4'", "NULL"], "ALTER v TYPE timestamp(0)"),
        ("text", ["'abcdef'", "'a'"], "ALTER v TYPE varchar(3) USING left(v, 3)"),
        ("int", [2, 1], "DROP v, ADD v int"),
    ],
)
@pytest.mark.parametrize("way_out", ["full_refresh", "set_aside"])
def test_changed_values_hold_until_a_refresh_or_until_they_are_set_aside(
    t, declared, values, action, way_out
):
    t.begin(declared, *values)
    files, earlier = t.files(), t.column()
    t.sql(f"ALTER TABLE t {action}", "INSERT INTO t SELECT 3, 3, v FROM t WHERE id = 1")
    with pytest.raises(Held, match=r"(?s)shop.t: v .*--set-aside v.*--full-refresh"):
        t.run()
    assert t.files() == files
    t.run(**{way_out: way_out == "full_refresh" or frozenset("v")})
    assert t.column() == t.in_source("v::text" if action.endswith("numeric") else "v")
    assert way_out == "full_refresh" or t.column("v__1") == [*earlier, None]


@pytest.mark.parametrize(
    ("declared", "earlier", "wider", "later"),
    [
        ("int", 2**31 - 1, "bigint", 2**40),
        ("int", 7, "numeric(10,2)", 1.25),
        ("bigint", 7, "int", 8),
        ("numeric(10,2)", 12345678.25, "numeric(14,4)", 0.1234),
        ("smallint", 7, "float8", 0.1),
        ("varchar(3)", "'abc'", "text", "'abcdef'"),
        ("int[]", "'{1,NULL}'", "bigint[]", f"'{{{2**40}}}'"),
    ],
)
def test_an_exact_widening_goes_on_and_keeps_a_deleted_row(t, declared, earlier, wider, later):
    t.begin(declared, earlier, earlier, earlier)
    t.sql(f"ALTER TABLE t ALTER v TYPE {wider}", f"INSERT INTO t VALUES (4, 4, {later})")
    expected = t.in_source()
    t.sql("DELETE FROM t WHERE id = 1")
    t.run()
    assert t.column() == expected


def test_one_command_sets_aside_every_column_that_holds(t):
    t.begin("int", 1, 2)
    t.sql("ALTER TABLE t ADD w int DEFAULT 1")
    t.run()
    t.sql("ALTER TABLE t ALTER w DROP DEFAULT, ALTER w TYPE text, ALTER v TYPE text")
    for given in ("", "w"):
        with pytest.raises(Held, match=r"export t --set-aside v --set-aside w\n"):
            t.run(set_aside=frozenset(given))


def test_a_decimal_that_loses_its_bounds_keeps_every_digit(t):
    t.begin("numeric(10,2)", 1.5, 2)
    t.sql("ALTER TABLE t ALTER v TYPE numeric", f"INSERT INTO t VALUES (3, 3, 0.{'3' * 40})")
    t.run()
    assert list(map(Decimal, t.column())) == t.in_source()


def test_a_rename_carries_the_values_over_even_in_a_swap(t):
    t.begin("int", 10, 20)
    t.sql("ALTER TABLE t ADD w int", "UPDATE t SET w = -v")
    t.run()
    renames = ("v TO x", "w TO v", "x TO w")
    t.sql(*(f"ALTER TABLE t RENAME {each}" for each in renames), "DELETE FROM t WHERE id = 1")
    t.run()
    assert (t.column("v"), t.column("w")) == ([-10, -20], [10, 20])


@pytest.mark.parametrize(
    ("actions", "in_a_deleted_row"),
    [
        (["ADD w int"], None),
        (["ADD w int DEFAULT 5"], 5),
        (["ADD w int NOT NULL DEFAULT 5", "ALTER w DROP DEFAULT"], 5),
        (["ADD w int DEFAULT 5", "ALTER w SET DEFAULT 6"], 5),
        (["ADD w int", "ALTER w SET DEFAULT 6"], None),
        (["ADD w uuid DEFAULT gen_random_uuid()"], None),
        (["ADD w int GENERATED ALWAYS AS (v * 2) STORED"], None),
    ],
)
def test_an_added_column_has_the_sources_values_under_the_same_file_names(
    t, actions, in_a_deleted_row
):
    t.begin("int", 1, 2, 3, 4)
    names = t.files().keys()
    t.sql("DELETE FROM t WHERE id = 1", *(f"ALTER TABLE t {action}" for action in actions))
    t.run()
    assert t.column("w") == [in_a_deleted_row, *t.in_source("w")]
    assert t.files().keys() == names
    assert any("no constant default" in w for w in t.warnings) == ("random" in actions[0])


@pytest.mark.parametrize(("using", "held"), [("v", False), ("v * 100", True)])
def test_rows_that_all_tie_tell_an_update_from_a_rewrite(t, using, held):
    t.settings["lookback"] = 10
    t.begin("int", 1, 2, 3)
    t.sql("UPDATE t SET v = 7 WHERE id = 3", f"ALTER TABLE t ALTER v TYPE bigint USING {using}")
    with pytest.raises(Held, match="v has other values") if held else nullcontext():
        t.run()
    assert sorted(t.column()) == [1, 2, 3, 7][: 3 if held else 4]


def test_routine_ddl_holds_nothing_though_rows_changed_behind_the_cursor(t):
    t.settings["cursor"] = "id"
    t.begin("varchar(5)", "'new'", "'new'")
    t.sql(
        "UPDATE t SET v = 'paid'",
        "ALTER TABLE t ALTER v TYPE varchar(50), ALTER v SET DEFAULT 'new'",
        "INSERT INTO t (id) VALUES (3)",
    )
    t.run()
    t.sql("VACUUM FULL t", "INSERT INTO t (id) VALUES (4)")
    t.run()
    t.sql("ALTER TABLE t ALTER id TYPE bigint", f"INSERT INTO t (id) VALUES ({2**40})")
    t.run()
    assert t.column("id") == [1, 2, 3, 4, 2**40]


def test_a_cursor_that_is_widened_and_multiplied_holds(t):
    t.settings["cursor"] = "id"
    t.begin("int", *range(12))
    t.sql("ALTER TABLE t ALTER id TYPE bigint USING id * 10")
    with pytest.raises(Held, match="id has other values"):
        t.run()


@pytest.mark.parametrize("value", ["v", "v * 100"])
def test_a_table_that_is_swapped_for_a_copy_is_compared(t, value):
    t.begin("int", 1, 2, 3)
    t.sql(
        f"CREATE TABLE copy AS SELECT id, seen, {value} AS v FROM t",
        "DROP TABLE t; ALTER TABLE copy RENAME TO t; ALTER TABLE t ADD PRIMARY KEY (id)",
    )
    with nullcontext() if value == "v" else pytest.raises(Held, match="v has other values"):
        t.run()
    assert t.column() == [1, 2, 3]


def test_a_watermark_that_is_ahead_of_every_row_is_warned_of(t):
    t.begin("int", 1, 2, 3)
    t.run()
    assert not t.warnings
    t.sql("TRUNCATE t", "INSERT INTO t VALUES (1, 1, 1)")
    t.run()
    assert "gatekeeper watermark t" in t.warnings[0]


def test_values_that_are_rewritten_between_two_chunks_are_read_again(t):
    t.settings = {"chunk": {"size": 1}, "on_drift": "continue"}
    statements = iter(["ALTER TABLE t ALTER v TYPE int USING v * 100"])
    t._hear = lambda event: getattr(event, "part", None) and t.sql(next(statements, "SELECT"))
    t.begin("int", 1, 2, 3)
    assert t.column() == [100, 200, 300]


def test_a_transaction_that_commits_late_is_caught_by_lookback(t, postgres):
    t.settings |= {"lookback": 10}
    t.begin("int", 1, 2)
    with postgres.connect() as slow, slow.transaction():
        slow.execute("INSERT INTO t VALUES (3, 3, 3)")
        t.sql("INSERT INTO t VALUES (4, 9, 4)")
        t.run()
    t.run()
    assert t.column() == [1, 2, 3, 4]


@pytest.mark.parametrize("relation", [{}, {"table": None, "query": "SELECT * FROM t"}])
def test_row_security_that_newly_applies_holds_even_with_new_state(t, postgres, relation):
    reader = f"{postgres.name}_{len(relation)}"
    t.sql(
        f"CREATE ROLE {reader} LOGIN",
        f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {reader}",
    )
    t.url, t.settings = t.url.replace("postgres@", f"{reader}@"), relation
    t.begin("int", 1, 2)
    t.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    rmtree(t.home / "state")
    with pytest.raises(Held, match=r"row-level security.*--allow-shrink"):
        t.run()
    assert t.column() == [1, 2]
    t.sql("CREATE POLICY own ON t USING (id = 2)")
    t.run(allow_shrink=True)
    t.run()
    assert t.column() == [2]
