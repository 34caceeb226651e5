"""The manual's recipes, with the real tools, against what the database makes of their SQL."""

import json

import pytest

from gatekeeper.operations.adoption import from_database
from tests.cli.check.projects import (
    alembic_project,
    django_migration,
    django_project,
    recipe,
    shell,
)
from tests.cli.checking import answer

pytestmark = pytest.mark.stack

DJANGO = (
    """
    m.CreateModel("Order", [
        ("id", f.BigAutoField(primary_key=True)),
        ("user", f.ForeignKey("auth.User", f.CASCADE)),
        ("code", f.SlugField(unique=True)),
        ("total", f.DecimalField(max_digits=10, decimal_places=2)),
        ("note", f.TextField(null=True, db_comment="free text")),
        ("count", f.PositiveIntegerField(db_default=1)),
        ("token", f.UUIDField()), ("attrs", f.JSONField()), ("took", f.DurationField()),
        ("placed", f.DateTimeField(db_index=True)), ("ip", f.GenericIPAddressField()),
        ("groups", f.ManyToManyField("auth.Group")),
    ]),
    m.AddField("Order", "paid", f.BooleanField(default=False)),
    m.AddField("Order", "seller", f.ForeignKey("auth.User", f.CASCADE, "+", null=True)),
    m.AddField("Order", "twice", f.GeneratedField(
        expression=f.F("count") * 2, output_field=f.IntegerField(), db_persist=True)),
    m.AddConstraint("Order", f.CheckConstraint(condition=f.Q(total__gte=0), name="positive")),
    m.AlterUniqueTogether("Order", {("user", "code")}),
    """,
    """
    m.RunPython(m.RunPython.noop),
    m.AlterUniqueTogether("Order", set()),
    m.AddField("Order", "channel", f.CharField(max_length=9, default="web")),
    m.AlterField("Order", "code", f.SlugField(max_length=80, unique=True)),
    m.AlterField("Order", "total", f.DecimalField(max_digits=12, decimal_places=4)),
    m.RenameField("Order", "placed", "placed_at"),
    m.RemoveField("Order", "note"),
    m.RemoveField("Order", "seller"),
    """,
)
ALEMBIC = (
    """
    op.create_table(
        "orders",
        sa.Column("id", sa.BigInteger, primary_key=True),
        sa.Column("code", sa.String(50), unique=True, index=True),
        sa.Column("total", sa.Numeric(10, 2), nullable=False),
        sa.Column("note", sa.Text, comment="free text"),
        sa.Column("stage", sa.Enum("new", "paid", name="stage"), server_default="new"),
        sa.Column("placed", sa.DateTime(timezone=True), server_default=sa.func.now()),
        sa.Column("token", sa.Uuid), sa.Column("attrs", sa.JSON), sa.Column("paid", sa.Boolean),
        sa.Column("twice", sa.BigInteger, sa.Computed("2", persisted=True)),
    )
    op.bulk_insert(sa.table("orders", sa.column("total", sa.Integer)), [{"total": 1}])""",
    """
    op.add_column("orders", sa.Column("channel", sa.String(9), nullable=False, server_default="w"))
    op.alter_column("orders", "code", type_=sa.String(80))
    op.alter_column("orders", "total", type_=sa.Numeric(12, 4), existing_nullable=False)
    op.alter_column("orders", "placed", new_column_name="placed_at", existing_type=sa.DateTime,
                    existing_server_default=sa.func.now())
    with op.batch_alter_table("orders") as batch:
        batch.drop_column("note")""",
)
COMMIT = "git add .; git -c user.name=t -c user.email=t@example.org commit -qm step"
HARMS = {"decimal-rescaled total", "column-renamed placed", "column-dropped note"}


def harms(result):
    assert (result.returncode, "blocked: 1 of" in result.stdout) == (1, True), result.stderr
    lines = (line.split() for line in result.stdout.splitlines() if line.startswith("    breaking"))
    return {f"{rule} {column.rstrip(':')}" for _, rule, column, *_ in lines}


def assert_read_as_the_database_does(db, directory):
    place = f"--dialect {db.dialect} --source shop --database {db.name}"
    read = json.loads(shell(f"gatekeeper columns sql {place} --json", directory).stdout)["tables"]
    real = from_database(db.url, "shop", None).sightings
    assert {
        t: [(c["name"], c["type"], c["nullable"]) for c in s["columns"]] for t, s in read.items()
    } == {
        table: [(c.name, str(c.type), c.nullable) for c in sighting.shape.columns]
        for table, sighting in real.items()
        if not table.endswith("django_migrations")
    }


@pytest.mark.parametrize("dialect", ["postgres", "mysql"])
def test_django(stack, tmp_path, dialect):
    with stack.database(dialect) as db:
        django_project(tmp_path, db)
        django_migration(tmp_path, 1, DJANGO[0])
        shell(f"git init -q; {COMMIT}", tmp_path).check_returncode()
        django_migration(tmp_path, 2, DJANGO[1])
        shell(COMMIT, tmp_path).check_returncode()
        result = shell(recipe("Django").replace("postgres", dialect), tmp_path, DEPLOYED="HEAD^")
        assert harms(result) == HARMS | {"column-dropped seller_id", "level placed_at"}
        assert_read_as_the_database_does(db, tmp_path)


@pytest.mark.parametrize(("dialect", "driver"), [("postgres", "psycopg"), ("mysql", "pymysql")])
def test_alembic(stack, tmp_path, dialect, driver):
    with stack.database(dialect) as db:
        alembic_project(tmp_path, db.url.replace("://", f"+{driver}://"), *ALEMBIC)
        result = shell(recipe("Alembic").replace("postgres", dialect), tmp_path, DEPLOYED="r1")
        assert harms(result) == HARMS
        assert shell("alembic upgrade head", tmp_path).returncode == 0
        assert_read_as_the_database_does(db, tmp_path)


def test_the_new_tables_of_a_real_dump_pass_and_a_changed_key_does_not(stack, tmp_path):
    with stack.database("postgres") as db:

        def dumped(name, sql):
            db.execute(sql)
            dump = f"{stack.program('pg_dump')} {db.url} > {name}.sql"
            shell(dump, tmp_path).check_returncode()
            return tmp_path / f"{name}.sql"

        old = dumped(
            "old", "CREATE TABLE a (id serial PRIMARY KEY); ALTER TABLE a REPLICA IDENTITY FULL"
        )
        new = dumped(
            "new",
            "CREATE TABLE b (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n serial UNIQUE);"
            "ALTER TABLE b REPLICA IDENTITY USING INDEX b_n_key; INSERT INTO b DEFAULT VALUES;"
            "CREATE TABLE c (id serial PRIMARY KEY) PARTITION BY RANGE (id);"
            "CREATE TABLE c0 PARTITION OF c DEFAULT; CREATE PUBLICATION p FOR TABLE b (id, n)",
        )
        rekeyed = dumped("rekeyed", "ALTER TABLE b DROP CONSTRAINT b_pkey, ADD PRIMARY KEY (n)")

    def found(*dumps):
        tables = answer("check", *dumps)["tables"]
        return [(table["table"], f["rule"]) for table in tables for f in table["findings"]]

    assert found(old, new) == []
    assert found(new, rekeyed) == [("public.b", "key-changed")]
