"""A Django app's migrations and an Alembic project's. Which of them harm is model-labelled.

One harms if it breaks a consumer with no contract, which keeps a copy of the table and reads old
rows with the newest Avro schema. The first of each history are the short run.
"""

from enum import StrEnum
from typing import NamedTuple


class Judge(StrEnum):
    CHECK_MYSQL = "check on MySQL"
    CHECK_POSTGRES = "check on PostgreSQL"
    MYSQL = "MySQL"
    TRIGGER = "PostgreSQL with the trigger"
    ROWS = "PostgreSQL without it"


class Migration(NamedTuple):
    name: str
    code: str
    harms: bool
    only: str | None
    """The dialect, if it does nothing in the other."""
    blind: tuple[Judge, ...]
    """Those who cannot see what would make them right, and so are expected to be wrong."""


def routine(name, code, *blind, only=None):
    return Migration(name, code, False, only, blind)


def harmful(name, code, *blind, only=None):
    return Migration(name, code, True, only, blind)


def _model(name, *fields):
    own = '("id", f.AutoField(primary_key=True))', '("hits", f.IntegerField())', *fields
    return f'm.CreateModel("{name}", [{", ".join(own)}])'


def _add(name, field, model="Order"):
    return f'm.AddField("{model}", "{name}", f.{field})'


def _alter(name, field, model="Order"):
    return f'm.AlterField("{model}", "{name}", f.{field})'


def _on_postgres(sql):
    return f'm.RunSQL("{sql}", hints={{"vendor": "postgresql"}})'


def _all(*operations):
    return ", ".join(operations)


DJANGO = (
    routine(
        "initial",
        _all(
            _model("Customer", '("name", f.CharField(max_length=50))'),
            _model(
                "Order",
                '("customer", f.ForeignKey("Customer", f.CASCADE))',
                '("code", f.CharField(max_length=40))',
                '("total", f.DecimalField(max_digits=10, decimal_places=2))',
                '("items", f.IntegerField())',
                '("note", f.TextField(null=True))',
                '("due", f.DateField(null=True))',
            ),
        ),
    ),
    routine("a flag with a default", _add("paid", "BooleanField(default=False)")),
    routine(
        "JSON and text with defaults",
        _all(_add("attrs", "JSONField(default=dict)"), _add("memo", 'TextField(default="-")')),
    ),
    harmful("a field is removed", 'm.RemoveField("Order", "note")'),
    # MySQL commits each statement, and its log does not say that no row was written in between.
    routine(
        "a new model gets a required key in a later operation",
        _all(_model("Invoice"), _add("order", 'ForeignKey("Order", f.CASCADE)', "Invoice")),
        Judge.MYSQL,
    ),
    harmful("a shorter CharField", _alter("code", "CharField(max_length=20)"), Judge.ROWS),
    routine("a nullable field", _add("coupon", "CharField(max_length=12, null=True)")),
    routine("a longer CharField", _alter("code", "CharField(max_length=80)")),
    routine("an index", 'm.AddIndex("Order", f.Index(fields=["code"], name="by_code"))'),
    routine(
        "a CharField with a default", _add("channel", 'CharField(max_length=9, default="web")')
    ),
    # On MySQL Django gives an empty text no default, and fills the column with an UPDATE.
    routine("empty text", _add("more", 'TextField(default="")'), Judge.CHECK_MYSQL, Judge.MYSQL),
    routine("choices", _alter("channel", 'CharField(max_length=9, choices=[("web", "Web")])')),
    routine("auto_now_add", _add("placed", "DateTimeField(auto_now_add=True)")),
    routine("a UUID with a callable default", _add("token", "UUIDField(default=uuid.uuid4)")),
    routine("a literal db_default", _add("rank", "IntegerField(db_default=1)")),
    routine("an expression as db_default", _add("seen", "DateTimeField(db_default=Now())")),
    routine("IntegerField to BigIntegerField", _alter("items", "BigIntegerField()")),
    routine("more digits", _alter("total", "DecimalField(max_digits=14, decimal_places=2)")),
    harmful("more places", _alter("total", "DecimalField(max_digits=16, decimal_places=4)")),
    routine("a nullable key", _add("agent", 'ForeignKey("Customer", f.CASCADE, "+", null=True)')),
    routine(
        "a key with a default", _add("payer", 'ForeignKey("Customer", f.CASCADE, "+", default=1)')
    ),
    routine("BigAutoField", _alter("id", "BigAutoField(primary_key=True)", "Customer")),
    harmful("a field is renamed", 'm.RenameField("Order", "placed", "placed_at")'),
    routine("many to many", _add("fans", 'ManyToManyField("Customer", related_name="+")')),
    routine("unique together", 'm.AlterUniqueTogether("Order", {("customer", "code")})'),
    routine(
        "a check constraint",
        'm.AddConstraint("Order", f.CheckConstraint(condition=f.Q(total__gte=0), name="positive"))',
    ),
    routine("a comment", _alter("items", 'BigIntegerField(db_comment="how many")')),
    routine("CharField to TextField", _alter("name", "TextField()", "Customer")),
    routine("null is allowed", _alter("paid", "BooleanField(null=True)")),
    harmful("null is forbidden", _alter("coupon", 'CharField(max_length=12, default="")')),
    routine(
        "a data migration",
        'm.RunPython(lambda apps, editor: apps.get_model("sales", "Order").objects'
        '.using(editor.connection.alias).update(memo="moved"))',
    ),
    routine(
        "bytes, a float, a duration and money, with defaults",
        _all(
            _add("blob", 'BinaryField(default=b"-")'),
            _add("weight", "FloatField(default=0.5)"),
            _add("took", "DurationField(default=datetime.timedelta(0))"),
            _add("tax", "DecimalField(max_digits=8, decimal_places=2, default=0)"),
        ),
    ),
    routine(
        "a generated field",
        _add(
            "twice",
            'GeneratedField(expression=f.F("hits") * 2, output_field=f.IntegerField(),'
            " db_persist=True)",
            "Invoice",
        ),
    ),
    harmful("DateField to DateTimeField", _alter("due", "DateTimeField(null=True)")),
    harmful("a number becomes text", _alter("rank", "CharField(max_length=12)")),
    harmful("BigIntegerField to SmallIntegerField", _alter("items", "SmallIntegerField()")),
    harmful(
        "money becomes cents in RunSQL",
        _on_postgres("ALTER TABLE sales_order ALTER tax TYPE numeric(8,2) USING tax * 100"),
        Judge.ROWS,
        only="postgres",
    ),
    harmful(
        "RunPython drops a column",
        'm.RunPython(lambda _, editor: editor.execute("ALTER TABLE sales_order DROP COLUMN took"),'
        " atomic=False)",
        Judge.CHECK_MYSQL,
        Judge.CHECK_POSTGRES,
    ),
    routine("an index is removed", 'm.RemoveIndex("Order", "by_code")'),
    routine("an order within a parent", 'm.AlterOrderWithRespectTo("Invoice", "order")'),
    harmful("a key is removed", 'm.RemoveField("Order", "agent")'),
    harmful(
        "a field is removed and another added",
        _all('m.RemoveField("Order", "weight")', _add("grams", "IntegerField(default=0)")),
    ),
    harmful("a model is renamed", 'm.RenameModel("Invoice", "Bill")', Judge.ROWS),
    routine("the renamed model gets a field", _add("sent", "BooleanField(default=True)", "Bill")),
    harmful("a model is deleted", 'm.DeleteModel("Bill")', Judge.ROWS),
)


def _table(name, *columns, key="primary_key=True"):
    own = f'C("id", sa.Integer, nullable=False, {key})', 'C("hits", sa.Integer)', *columns
    return f'op.create_table("crm_{name}", {", ".join(own)})'


def _column(name, definition, table="lead"):
    return f'op.add_column("crm_{table}", C("{name}", {definition}))'


def _change(name, how, table="lead"):
    return f'op.alter_column("crm_{table}", "{name}", {how})'


def _sql(*statements):
    return _each(*(f'op.execute("{statement}")' for statement in statements))


def _each(*calls):
    return "; ".join(calls)


ALEMBIC = (
    routine(
        "initial",
        _table(
            "lead",
            'C("name", sa.String(50), nullable=False)',
            'C("worth", sa.Numeric(10, 2))',
            'C("score", sa.Integer)',
            'C("price", sa.Integer)',
            'C("fax", sa.String(20))',
            'C("met", sa.DateTime)',
            'C("stage", sa.Enum("new", "warm", "won", name="stage"), server_default="new")',
        ),
    ),
    routine(
        "a required column whose default is then dropped",
        _each(
            _column("region", 'sa.String(9), nullable=False, server_default="eu"'),
            _change("region", "server_default=None"),
        ),
    ),
    harmful("a finer scale", _change("worth", "type_=sa.Numeric(12, 4)")),
    routine(
        "a new table gets its key in the next statement",
        _each(
            _table("call", key="autoincrement=False"),
            'op.create_primary_key("call_key", "crm_call", ["id"])',
        ),
        Judge.MYSQL,
    ),
    harmful(
        "prices become cents",
        _change("price", 'type_=sa.BigInteger, postgresql_using="price * 100"'),
        Judge.ROWS,
        only="postgres",
    ),
    routine(
        "an enum gains a member by way of text",
        _sql(
            "ALTER TABLE crm_lead ALTER stage DROP DEFAULT, ALTER stage TYPE text",
            "DROP TYPE stage",
            "CREATE TYPE stage AS ENUM ('new', 'warm', 'won', 'lost')",
            "ALTER TABLE crm_lead ALTER stage TYPE stage USING stage::stage",
            "ALTER TABLE crm_lead ALTER stage SET DEFAULT 'new'",
        ),
        only="postgres",
    ),
    routine("a nullable column", _column("email", "sa.String(120)")),
    routine("a unique index", 'op.create_index("by_email", "crm_lead", ["email"], unique=True)'),
    routine("a flag", _column("active", "sa.Boolean, nullable=False, server_default=sa.true()")),
    routine("now()", _column("made", "sa.DateTime, nullable=False, server_default=sa.func.now()")),
    routine(
        "JSON with a default",
        _column("attrs", "sa.JSON, nullable=False, server_default=sa.text(\"('{}')\")"),
    ),
    routine(
        "jsonb and an array with defaults",
        _each(
            _column("extra", 'pg.JSONB, nullable=False, server_default="{}"'),
            _column("tags", 'pg.ARRAY(sa.Text), nullable=False, server_default="{}"'),
        ),
        only="postgres",
    ),
    routine("a longer string", _change("name", "type_=sa.String(99), existing_nullable=False")),
    routine("a wider integer", _change("score", "type_=sa.BigInteger")),
    routine("another default", _change("region", 'server_default="us"')),
    routine("a comment", _change("fax", 'comment="unused", existing_type=sa.String(20)')),
    routine(
        "a foreign key",
        _each(
            _column("lead_id", "sa.Integer", "call"),
            'op.create_foreign_key("of_lead", "crm_call", "crm_lead", ["lead_id"], ["id"])',
        ),
    ),
    routine(
        "a new column is filled",
        _each(_column("label", "sa.String(99)"), _sql("UPDATE crm_lead SET label = name")),
    ),
    harmful("and made required", _change("label", "nullable=False, existing_type=sa.String(99)")),
    routine("and optional again", _change("label", "nullable=True, existing_type=sa.String(99)")),
    routine("ADD VALUE", _sql("ALTER TYPE stage ADD VALUE 'idle'"), only="postgres"),
    routine(
        "an enum gains a member",
        _change("stage", 'type_=sa.Enum("new", "warm", "won", "idle"), server_default="new"'),
        only="mysql",
    ),
    harmful(
        "an enum loses a member",
        _change("stage", 'type_=sa.Enum("new", "won", "idle"), server_default="new"'),
        only="mysql",
    ),
    harmful(
        "RENAME VALUE",
        _sql("ALTER TYPE stage RENAME VALUE 'warm' TO 'hot'"),
        Judge.ROWS,
        only="postgres",
    ),
    harmful("a column is dropped", 'op.drop_column("crm_lead", "fax")'),
    harmful(
        "a column is renamed",
        _change("score", 'new_column_name="grade", existing_type=sa.BigInteger'),
    ),
    harmful(
        "a time gains a zone", _change("met", "type_=sa.DateTime(timezone=True)"), only="postgres"
    ),
    harmful("a time gains microseconds", _change("met", "type_=my.DATETIME(fsp=6)"), only="mysql"),
    harmful(
        "a required column with no default",
        _column("kind", "sa.Integer, nullable=False"),
        only="mysql",
    ),
    harmful("a shorter string", _change("email", "type_=sa.String(60)"), Judge.ROWS),
    harmful("a decimal becomes a float", _change("worth", "type_=sa.Double")),
    harmful(
        "a column is dropped and added again",
        _sql("ALTER TABLE crm_lead DROP COLUMN label, ADD COLUMN label varchar(99)"),
        Judge.ROWS,
    ),
    routine(
        "a full replica identity",
        _sql("ALTER TABLE crm_lead REPLICA IDENTITY FULL"),
        only="postgres",
    ),
    harmful(
        "a weaker replica identity",
        _sql("ALTER TABLE crm_lead REPLICA IDENTITY DEFAULT"),
        Judge.ROWS,
        only="postgres",
    ),
    routine(
        "an index is built concurrently",
        "with op.get_context().autocommit_block(): "
        'op.create_index("by_name", "crm_lead", ["name"], postgresql_concurrently=True)',
    ),
    routine("a foreign key is dropped", 'op.drop_constraint("of_lead", "crm_call", "foreignkey")'),
    routine("another table", _table("note", 'C("part", sa.Integer, nullable=False)')),
    harmful(
        "another key",
        _sql("ALTER TABLE crm_note DROP CONSTRAINT crm_note_pkey, ADD PRIMARY KEY (id, part)"),
        only="postgres",
    ),
    harmful(
        "another key",
        _sql("ALTER TABLE crm_note DROP PRIMARY KEY, ADD PRIMARY KEY (id, part)"),
        only="mysql",
    ),
    harmful("SET UNLOGGED", _sql("ALTER TABLE crm_note SET UNLOGGED"), Judge.ROWS, only="postgres"),
    harmful("a table is renamed", 'op.rename_table("crm_call", "crm_talk")', Judge.ROWS),
    harmful("a table is dropped", 'op.drop_table("crm_talk")', Judge.ROWS),
)
