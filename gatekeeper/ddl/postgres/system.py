"""INSERT, UPDATE and DELETE on the system catalogs, which change tables with no DDL.

The usual edits of `pg_enum` are followed exactly. After any other, what it may reach is unknown.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import Table, UserType
from gatekeeper.ddl.postgres import usertypes
from gatekeeper.ddl.postgres.calls import Expression, listed
from gatekeeper.ddl.postgres.selection import Selection
from gatekeeper.ddl.postgres.syntax import AlterEnum
from gatekeeper.ddl.syntax.cursor import Cursor, Name, keywords
from gatekeeper.ddl.syntax.lexer import Unreadable


class _Catalog(NamedTuple):
    kind: type[Table] | type[UserType]
    owner: str
    """The column with the oid of the table or type."""
    harmless: frozenset[str] = frozenset()
    """The columns that bear on no shape and no stream."""


_CATALOGS = {
    "pg_enum": _Catalog(UserType, "enumtypid"),
    "pg_type": _Catalog(UserType, "oid", keywords("typowner typacl typstorage")),
    "pg_attribute": _Catalog(
        Table,
        "attrelid",
        keywords("attstattarget attstorage attcompression attoptions attacl attcollation"),
    ),
    "pg_attrdef": _Catalog(Table, "adrelid"),
    "pg_class": _Catalog(
        Table,
        "oid",
        keywords(
            """reltuples relpages relallvisible relowner relacl reloptions reltriggers
            relhastriggers relfrozenxid relminmxid"""
        ),
    ),
    "pg_constraint": _Catalog(
        Table,
        "conrelid",
        keywords("convalidated condeferrable condeferred confdeltype confupdtype confmatchtype"),
    ),
    "pg_index": _Catalog(Table, "indrelid", keywords("indisvalid indisready indisclustered")),
    "pg_inherits": _Catalog(Table, ""),
    "pg_namespace": _Catalog(Table, "", keywords("nspowner nspacl")),
    "pg_publication": _Catalog(Table, "", keywords("pubowner")),
    "pg_publication_rel": _Catalog(Table, "prrelid"),
    "pg_publication_namespace": _Catalog(Table, ""),
}
_NAME_COLUMNS = {Table: "relname", UserType: "typname"}
_VERBS = keywords("INSERT UPDATE DELETE MERGE")


@dataclass(slots=True)
class _Edit:
    verb: str
    catalog: str
    values: dict[str, Expression] = field(default_factory=dict)
    """By the column that gets each."""
    rows: Selection = field(default_factory=Selection)


def follow(change: Change, statement: Cursor) -> None:
    """The edit may also be a part of a WITH."""
    for start, token in enumerate(statement.tokens):
        if token.key in _VERBS and (edit := _read(statement, start)):
            _apply(change, edit)


def _read(statement: Cursor, start: int) -> _Edit | None:
    cursor = Cursor(statement.tokens[start:], statement.dialect).until((")",))
    verb = cursor.next().key
    cursor.take_any(("INTO", "FROM"))
    cursor.take("ONLY")
    name = cursor.dotted() if cursor.peek().kind in ("word", "quoted") else ("",)
    if name[-1] not in _CATALOGS or name[-2:-1] not in ((), ("pg_catalog",)):
        return None
    edit = _Edit(verb, name[-1])
    try:
        if verb == "INSERT":
            _read_insert(edit, cursor)
        elif verb != "MERGE":
            if verb == "UPDATE":
                _read_assignments(edit, cursor)
            edit.rows.read(cursor)
    except Unreadable:
        return _Edit("MERGE", name[-1])  # of which nothing is ever known
    return edit


def _read_assignments(edit: _Edit, cursor: Cursor) -> None:
    cursor.until(("SET",))
    cursor.expect("SET")
    for assignment in cursor.until(("FROM", "WHERE", "RETURNING")).split():
        column = assignment.name()
        assignment.expect("=")
        edit.values[column] = Expression(assignment.tokens[assignment.index :])


def _read_insert(edit: _Edit, cursor: Cursor) -> None:
    columns = [each.name() for each in cursor.group().split()]
    if cursor.take("VALUES"):
        values = listed(cursor.group())
        cursor.finish()
    else:
        cursor.expect("SELECT")
        values = listed(cursor.until(("FROM", "WHERE")))
    edit.values = dict(zip(columns, values, strict=False))
    owner = _CATALOGS[edit.catalog].owner
    edit.rows.pin(owner, edit.values.get(owner, Expression(())).cursor)


def _apply(change: Change, edit: _Edit) -> None:
    catalog = _CATALOGS[edit.catalog]
    if edit.verb == "UPDATE" and catalog.harmless.issuperset(edit.values):
        return
    cause = f"{edit.catalog} is edited in a way that cannot be followed"
    for name in _reached(change, catalog, edit.rows):
        if catalog.kind is Table:
            if id_ := change.scope.table(name):
                change.lose(id_, cause)
        elif not (edit.catalog == "pg_enum" and _edit_enum(change, name, edit)):
            usertypes.lose(change, name, cause)


def _reached(change: Change, catalog: _Catalog, rows: Selection) -> list[Name]:
    """The tables or types that the rows may belong to."""
    scope, pins = change.scope, rows.pins
    with suppress(Unreadable):
        if catalog.owner in pins:
            names = (Cursor.over(text, change.dialect).dotted() for text in pins[catalog.owner])
            return [tuple(filter(None, scope.pieces(name, catalog.kind))) for name in names]
    records = change.catalog.mentioning(catalog.kind, scope.prefix())
    known = [scope.name_of(each.id) for each in records if each.id.startswith(scope.prefix())]
    if catalog.owner and (wanted := pins.get(_NAME_COLUMNS[catalog.kind])):
        # An enum whose definition was never seen has columns all the same.
        unseen = [name for name in wanted if all(each[-1] != name for each in known)]
        schemas = pins.get("nspname", [scope.pieces(("t",))[1] or ""])
        known += [(s, name) for s in schemas for name in unseen if catalog.kind is UserType]
        return [n for n in known if n[-1] in wanted and n[0] in pins.get("nspname", n[:1])]
    return known


def _edit_enum(change: Change, name: Name, edit: _Edit) -> bool:
    """Says whether it could be followed."""
    record = change.catalog.get(UserType, change.scope.id(name))
    if not record or record.members is None:
        return bool(record and (record.base or record.attributes is not None))  # it is no enum
    pins = edit.rows.pins
    picked = [member for member in record.members if member in pins.get("enumlabel", [member])]
    if not picked and edit.verb in ("UPDATE", "DELETE"):
        return True
    if not edit.rows.exact or pins.keys() - {"enumtypid", "enumlabel", "typname", "nspname"}:
        return False
    label = edit.values["enumlabel"].constant if "enumlabel" in edit.values else None
    order = edit.values.get("enumsortorder", Expression(())).cursor
    match edit.verb, picked:
        case "DELETE", _:
            record.members = [member for member in record.members if member not in picked]
            usertypes.publish(change, name, record)
        case "UPDATE", [old] if label and len(edit.values) == 1:
            usertypes.alter(change, AlterEnum(name, label, old, None, False, label == old))
        case "INSERT", _ if label and order.holds("MAX", "(", "ENUMSORTORDER", ")", "+"):
            usertypes.alter(change, AlterEnum(name, label, None, None, False, True))
        case _:
            return False
    return True
