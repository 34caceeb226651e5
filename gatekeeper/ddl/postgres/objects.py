"""Drops and renames in PostgreSQL, with what they take along."""

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import Other, Table, UserType
from gatekeeper.ddl.postgres import indexes, publications, sequences, usertypes
from gatekeeper.ddl.postgres.family import descendants
from gatekeeper.ddl.postgres.syntax import Alter, Verb
from gatekeeper.ddl.syntax.cursor import Name, keywords
from gatekeeper.model.tables import TableId

DROPPABLE = keywords(
    "TABLE TYPE DOMAIN SEQUENCE VIEW DATABASE SCHEMA EXTENSION FUNCTION ROUTINE INDEX PUBLICATION"
)
_EXTENSION_TYPES = {"postgis": ("geometry", "geography", "box2d", "box3d")}


def drop(change: Change, kind: str, name: Name, *, cascade: bool, if_exists: bool) -> None:
    match kind:
        case "TABLE":
            _drop_table(change, name)
        case "TYPE" | "DOMAIN":
            usertypes.drop(change, name, cascade=cascade)
        case "SEQUENCE" if cascade:
            sequences.move(change, _qualified(change, name), None)
        case "SEQUENCE" | "VIEW":
            change.catalog.remove(Other, change.scope.id(name, Other))
        case "INDEX":
            indexes.drop(change, name)
        case "PUBLICATION":
            publications.drop(change, name[-1], if_exists=if_exists)
        case "DATABASE":
            change.drop_database(name[-1])
        case "SCHEMA" if cascade:  # without it, the schema was empty
            change.drop_database(change.scope.session.database, name[-1])
            for table in change.catalog.mentioning(Table, f"{name[-1]}."):
                if any((c.native or "").startswith(f"{name[-1]}.") for c in table.columns):
                    change.lose(table.table_id, f"the schema {name[-1]} of its types is dropped")
        case "EXTENSION" if cascade:
            for type_name in _EXTENSION_TYPES.get(name[-1], name[-1:]):
                # It may be only a part of the type's name, as `h3` is of `h3index`.
                for table in change.catalog.mentioning(Table):
                    if any(type_name in (column.native or "") for column in table.columns):
                        change.lose(table.table_id, f"the extension {name[-1]} is dropped")
        case "FUNCTION" | "ROUTINE" if cascade:
            _drop_callers(change, name[-1])


def truncate(change: Change, name: Name, *, only: bool) -> None:
    id_ = change.scope.table(name)
    change.empty(id_)
    if table := change.catalog.get(Table, id_ or ""):
        for relative in [] if only else descendants(change, table):
            change.empty(relative.table_id)
        _empty_parents(change, table)


def move(change: Change, statement: Alter, kind: str) -> None:
    """RENAME TO and SET SCHEMA. ALTER TABLE serves for sequences, views and indexes too."""
    (action,), old = statement.actions, _qualified(change, statement.name)
    renaming = action.verb is Verb.RENAME
    new = (*old[:-1], action.text) if renaming else (*old[:-2], action.text, old[-1])
    id_ = change.scope.id(old)
    if change.scope.is_temporary(statement.name):
        change.rename(statement.name, new)
    elif table := change.catalog.get(Table, id_):
        for column in table.columns if renaming else ():
            if column.nullable is False and not column.constraint:  # the old name stays in it
                column.constraint = sequences.implicit_name(old[-1], column.name, "not_null")
        change.catalog.put(table)
        change.rename(old, new)
        for column in () if renaming else table.columns:
            if column.sequence:
                sequences.move(change, column.sequence, (action.text, column.sequence[-1]))
    elif kind in ("SEQUENCE", "VIEW") or change.catalog.has(Other, id_) or id_.endswith("_seq"):
        sequences.move(change, old, new)
    elif not indexes.rename(change, statement.name, action.text) and kind == "TABLE":
        if statement.if_exists:
            change.effects.skipped.append(id_)
        else:
            change.rename(old, new)


def rename_schema(change: Change, old: str, new: str) -> None:
    prefix = f"{change.scope.prefix()}{old}."
    publications.rename_schema(change, old, new)
    for kind, move_one in (
        (Table, change.rename),
        (Other, lambda a, b: sequences.move(change, a, b)),
        (UserType, lambda a, b: usertypes.move(change, a, b)),
    ):
        for record in change.catalog.mentioning(kind, prefix):
            if record.id.startswith(prefix):
                name = record.id.removeprefix(prefix)
                move_one(_qualified(change, (old, name)), _qualified(change, (new, name)))


def _drop_table(change: Change, name: Name) -> None:
    table = change.catalog.get(Table, change.scope.table(name) or "")
    if table:
        sequences.release(change, table.columns)
        for child in descendants(change, table):
            change.catalog.remove(Table, child.id)
        _empty_parents(change, table)
    change.drop(name)


def _empty_parents(change: Change, table: Table) -> None:
    """A partition's rows are its parent's rows."""
    for parent in table.parents if table.partition else ():
        change.empty(TableId(parent))


def _drop_callers(change: Change, function: str) -> None:
    for table in change.catalog.mentioning(Table, function):
        if any(
            f"{function}(" in (column.default or "") or function in column.computed_from
            for column in table.columns
        ):
            change.lose(table.table_id, f"the function {function} that it uses is dropped")


def _qualified(change: Change, name: Name) -> Name:
    return tuple(filter(None, change.scope.pieces(name, Table, Other)))
