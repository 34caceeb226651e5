"""Follows one statement of SQL Server, or one block of them."""

from functools import partial

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import Attribute, Other, Table, UserType
from gatekeeper.ddl.catalog.selects import selected
from gatekeeper.ddl.procedural import flow, routines, variables
from gatekeeper.ddl.sqlserver import procedures, tables
from gatekeeper.ddl.sqlserver.batches import read_nodes
from gatekeeper.ddl.sqlserver.definitions import read_typed
from gatekeeper.ddl.syntax.cursor import Cursor
from gatekeeper.ddl.syntax.grammar import pass_quietly, read_head
from gatekeeper.ddl.syntax.lexer import Malformed
from gatekeeper.ddl.syntax.scripts import Statement


def follow(change: Change, statement: Statement) -> None:
    if isinstance(statement, routines.Body):
        flow.run(change, read_nodes(Cursor.over(statement.text, change.dialect)))
        return
    match read_nodes(Cursor(statement.tokens, change.dialect)):
        case [Statement(tokens=tokens)]:
            _simple(change, Cursor(tokens, change.dialect))
            variables.forget_assigned(change, tokens if tokens[0].key != "CREATE" else ())
        case nodes:
            flow.run(change, nodes)


def _simple(change: Change, cursor: Cursor) -> None:
    verb, modifiers, kind = read_head(cursor)
    match verb, kind:
        case "CREATE", "TABLE" if "EXTERNAL" not in modifiers:
            if not change.scope.is_temporary(name := cursor.dotted()):
                change.create(name, partial(tables.build, change, cursor))
        case "CREATE", "TABLE" | "VIEW" | "SEQUENCE" | "SYNONYM":
            change.catalog.put(Other(id=change.scope.id(cursor.dotted())))
        case "ALTER", "TABLE":
            tables.alter(change, cursor)
        case "DROP", "TABLE" | "VIEW" | "SEQUENCE" | "SYNONYM" | "TYPE" | "DATABASE":
            _drop(change, cursor, kind)
        case "CREATE", "TYPE":
            id_ = change.scope.id(cursor.dotted()).lower()
            base = read_typed(change, cursor, "").column if cursor.take("FROM") else None
            change.catalog.put(UserType(id=id_, base=base))
        case "CREATE" | "ALTER", "PROCEDURE" | "PROC":
            routines.define(change, cursor.dotted(), procedures.read_definition(cursor))
        case "DROP", "PROCEDURE" | "PROC":
            cursor.take("IF", "EXISTS")
            for item in cursor.split():
                routines.drop(change, item.dotted())
        case "ALTER", "SCHEMA":
            schema = cursor.name()
            cursor.expect("TRANSFER")
            if cursor.take("OBJECT", "::") or cursor.peek(1).key != "::":
                name = cursor.dotted()
                if change.catalog.has(Table, change.scope.id(name)):
                    change.rename(name, (schema, name[-1]))
        case "ALTER", "DATABASE":
            old = cursor.name()
            if cursor.take("MODIFY", "NAME", "="):
                change.rename_database(old, cursor.name())
        case _, "":
            _other(change, cursor)


def _drop(change: Change, cursor: Cursor, kind: str) -> None:
    cursor.take("IF", "EXISTS")
    for item in cursor.split():
        name = item.dotted()
        item.finish()
        if kind == "TABLE":
            change.drop(name)
        elif kind == "DATABASE":
            change.drop_database(name[-1])
        elif kind == "TYPE":
            change.catalog.remove(UserType, change.scope.id(name).lower())
        else:
            change.catalog.remove(Other, change.scope.id(name))


def _other(change: Change, cursor: Cursor) -> None:
    scope = change.scope
    match cursor.next().key:
        case "USE":
            scope.session.database = cursor.name()
            cursor.finish()
        case "TRUNCATE":
            cursor.expect("TABLE")
            change.empty(scope.table(cursor.dotted()))
        case "EXEC" | "EXECUTE" if not cursor.at("AS"):
            procedures.execute(change, cursor)
        case "SELECT" | "SET" | "DECLARE" if cursor.key.startswith("@"):
            procedures.assign(change, cursor)
        case "SELECT" if cursor.until(("INTO",)) and cursor.take("INTO"):
            if not scope.is_temporary(name := cursor.dotted()):
                query = Cursor(cursor.tokens, cursor.dialect)
                change.create(name, partial(_from_query, change, query))
        case "BEGIN":
            scope.begin()
        case "SAVE":
            scope.begin(cursor.tokens[-1].value)
        case "COMMIT":
            scope.commit()
        case "ROLLBACK" if not change.doubtful:  # under a condition, it is for when DDL fails
            scope.roll_back(cursor.tokens[-1].value)
        case _ if any(token.value.lower().startswith("sp_") for token in cursor.tokens[:5]):
            cursor.index = 0  # the first statement of a batch needs no EXEC
            procedures.execute(change, cursor)
        case verb:
            cursor.index = 0
            cursor.until(("TABLE",))
            # With no semicolons, a misspelt ALTER would hide in the tail of the statement before.
            if not cursor.done and verb not in ("GRANT", "DENY", "REVOKE", "DECLARE"):
                raise Malformed("the word TABLE is in no statement that is known")
            pass_quietly(cursor)


def _from_query(change: Change, query: Cursor, table: Table) -> None:
    table.columns = [
        Attribute(
            name=column.name, type=column.type, native=column.native, nullable=column.nullable
        )
        for column in selected(change, query)
    ]
