"""The system views that guards ask: what one row of each is, and the fact in each column."""

from typing import NamedTuple

from gatekeeper.ddl.syntax.cursor import Name


class View(NamedTuple):
    subject: str
    facts: dict[str, str]
    """By column. The value of any other column is not known."""


def _view(subject: str, columns: str) -> View:
    """`column=fact`, or one word where the fact is named after the column."""
    pairs = (column.partition("=") for column in columns.split())
    return View(subject, {column: fact or column for column, _, fact in pairs})


_TABLE = "table_catalog=database table_schema=schema table_name=table"
_CONSTRAINT = f"""{_TABLE} constraint_catalog=database constraint_schema=schema
    constraint_name=constraint"""
_OBJECT = "name=table schema_id=namespace type=kind xtype=kind"
_OWNED = "name=constraint object_id=constraint_oid parent_object_id=oid type=kind"

_VIEWS = {
    "information_schema.schemata": _view("schema", "catalog_name=database schema_name=schema"),
    "information_schema.tables": _view("table or view", f"{_TABLE} table_type"),
    "information_schema.columns": _view(
        "column",
        f"""{_TABLE} column_name=column ordinal_position=position data_type column_type udt_name
        is_nullable column_default=default character_maximum_length=length
        numeric_precision=precision numeric_scale=scale datetime_precision column_key extra""",
    ),
    "information_schema.table_constraints": _view("constraint", f"{_CONSTRAINT} constraint_type"),
    "information_schema.key_column_usage": _view(
        "key column",
        f"{_CONSTRAINT} column_name=column ordinal_position=position referenced_table_name",
    ),
    "information_schema.statistics": _view(
        "key column", f"{_TABLE} index_name=constraint column_name=column seq_in_index=position"
    ),
    "pg_namespace": _view("schema", "oid=namespace nspname=schema"),
    "pg_tables": _view("table", "schemaname=schema tablename=table"),
    "pg_class": _view("object", "oid relname=table relnamespace=namespace relkind=kind"),
    "pg_attribute": _view(
        "attribute",
        """attrelid=oid attname=column attnum=position atttypid=type_oid atttypmod=modifier
        attnotnull=required atthasdef=has_default attisdropped=dropped""",
    ),
    "pg_constraint": _view(
        "constraint",
        "conname=constraint conrelid=oid connamespace=namespace contype=kind conkey=numbers",
    ),
    "pg_index": _view("index", "indrelid=oid indisprimary=primary indkey=numbers"),
    "pg_inherits": _view("child", "inhrelid=oid inhparent=parent"),
    "pg_type": _view("type", "oid=type_oid typname=type typnamespace=namespace typtype=kind"),
    "pg_enum": _view("member", "enumtypid=type_oid enumlabel=member"),
    "sys.schemas": _view("schema", "schema_id=namespace name=schema"),
    "sys.tables": _view("table", f"{_OBJECT} object_id=oid"),
    "sys.objects": _view("object", f"{_OBJECT} object_id=oid"),
    "sysobjects": _view("object", f"{_OBJECT} id=oid"),
    "sys.columns": _view(
        "column",
        """object_id=oid name=column column_id=column_oid is_nullable=nullable max_length=bytes
        precision scale""",
    ),
    "syscolumns": _view("column", "id=oid name=column isnullable=nullable length=bytes"),
    "sys.default_constraints": _view("default", f"{_OWNED} parent_column_id=column_oid"),
    "sys.key_constraints": _view("key", _OWNED),
    "sys.types": _view("type", "name=type schema_id=namespace"),
}


def view_named(name: Name) -> View | None:
    pieces = [piece.lower() for piece in name]
    if len(pieces) > 2:
        return None  # of another database
    own = pieces[:-1] in ([], ["pg_catalog"], ["sys"], ["dbo"])
    return _VIEWS.get(".".join(pieces)) or (_VIEWS.get(pieces[-1]) if own else None)
