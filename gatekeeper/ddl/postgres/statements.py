"""Follows one statement of PostgreSQL. Only those that define a shape need the server's parser."""

from contextlib import nullcontext, suppress
from functools import partial

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import Other, Table
from gatekeeper.ddl.postgres import (
    blocks,
    indexes,
    objects,
    postgis,
    publications,
    relayed,
    session,
    system,
    usertypes,
)
from gatekeeper.ddl.postgres.alter import alter_table
from gatekeeper.ddl.postgres.calls import calls
from gatekeeper.ddl.postgres.create import build, build_from_query
from gatekeeper.ddl.postgres.parser import parse
from gatekeeper.ddl.postgres.syntax import (
    Action,
    Alter,
    AlterEnum,
    CreateTable,
    CreateType,
    Publish,
    Verb,
)
from gatekeeper.ddl.procedural import dynamic, flow, routines, variables
from gatekeeper.ddl.procedural.nodes import Node
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.grammar import (
    may_hold_ddl,
    named_tables,
    pass_quietly,
    read_head,
    refuse_run_on,
)
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.ddl.syntax.scripts import Statement

_EXTENSIONS = {
    **dict.fromkeys(postgis.FUNCTIONS, postgis.follow),
    **dict.fromkeys(relayed.FUNCTIONS, relayed.follow),
}
"""Their functions that run DDL."""
_HOLD_A_QUERY = keywords("( VALUES EXPLAIN PREPARE DECLARE")


def follow(change: Change, statement: Statement) -> None:
    if isinstance(statement, routines.Body):
        flow.run(change, blocks.read_routine(statement.definition))
        return
    with relayed.once(change) if relayed.is_echo(change, statement) else nullcontext():
        _follow(change, statement)
    routines.may_call(change, statement.among_data)


def _follow(change: Change, statement: Statement) -> None:
    cursor = Cursor(statement.tokens, change.dialect)
    refuse_run_on(cursor)
    verb, modifiers, kind = read_head(cursor)
    if verb in _HOLD_A_QUERY:
        routines.may_call(change, cursor.tokens)
    elif verb == "CREATE" and (kind == "TABLE" or "MATERIALIZED" in modifiers):
        query = Cursor(cursor.tokens, cursor.dialect)
        routines.may_call(change, cursor.tokens[len(query.until(("AS",)).tokens) :])
    match verb, kind:
        case "CREATE", "TABLE" | "VIEW" | "SEQUENCE" if modifiers & {"TEMP", "TEMPORARY"}:
            cursor.take("IF", "NOT", "EXISTS")
            change.scope.session.temporary.append(cursor.dotted()[-1])
        case "CREATE", "TABLE" if "FOREIGN" not in modifiers:
            _create_table(change, cursor, statement)
        case "CREATE", "TABLE" | "VIEW" | "SEQUENCE":
            cursor.take("IF", "NOT", "EXISTS")
            change.catalog.put(
                Other(id=change.scope.id(cursor.dotted()), reads=_reads(change, cursor))
            )
        case "CREATE", "INDEX" if "UNIQUE" in modifiers:
            indexes.create(change, cursor)
        case "CREATE", "FUNCTION" | "PROCEDURE":
            routines.define(change, cursor.dotted(), blocks.read_definition(cursor))
        case "ALTER", "FUNCTION" | "PROCEDURE" | "ROUTINE":
            _move_routine(change, cursor)
        case "ALTER", "TABLE" if "FOREIGN" in modifiers:
            pass
        case "ALTER", "SEQUENCE" if cursor.holds("OWNED", "BY"):
            _own_sequence(change, cursor)
        case ("ALTER", "TABLE") | ("CREATE" | "ALTER", "TYPE" | "DOMAIN"):
            _parsed(change, statement, kind)
        case "ALTER", "SEQUENCE" | "VIEW" | "INDEX":
            if cursor.holds("RENAME", "TO") or cursor.holds("SET", "SCHEMA"):
                _parsed(change, statement, kind)
        case "ALTER", "SCHEMA" | "DATABASE" if cursor.peek(1).key == "RENAME":
            old = cursor.name()
            cursor.expect("RENAME", "TO")
            rename = objects.rename_schema if kind == "SCHEMA" else Change.rename_database
            rename(change, old, cursor.name())
        case "ALTER", "PUBLICATION" if cursor.peek(1).key == "RENAME":
            old = cursor.name()
            cursor.expect("RENAME", "TO")
            publications.rename(change, old, cursor.name())
        case "CREATE" | "ALTER", "PUBLICATION":
            _parsed(change, statement, kind)
        case "DROP", "OWNED":
            raise Unreadable("DROP OWNED drops tables that it does not name")
        case "DROP", _ if kind:
            _drop(change, cursor, kind)
        case _, "":
            _other(change, cursor)


def _parsed(change: Change, statement: Statement, kind: str) -> None:
    match syntax := parse(statement):
        case CreateTable(name):
            change.create(name, partial(build, change, syntax), if_absent=syntax.if_absent)
        case CreateType():
            usertypes.create(change, syntax)
        case Alter() | AlterEnum() if kind in ("TYPE", "DOMAIN"):
            usertypes.alter(change, syntax)
        case Alter(actions=[Action(Verb.RENAME | Verb.SET_SCHEMA)]):
            objects.move(change, syntax, kind)
        case Alter() if kind == "TABLE":
            alter_table(change, syntax)
        case Publish():
            publications.follow(change, syntax)


def _create_table(change: Change, cursor: Cursor, statement: Statement) -> None:
    if_absent = cursor.take("IF", "NOT", "EXISTS")
    name = cursor.dotted()
    if len(name) > 1 and change.scope.is_temporary(name):
        change.scope.session.temporary.append(name[-1])
        return
    head = cursor.until(("AS",))
    if not cursor.take("AS"):
        _parsed(change, statement, "TABLE")
        return
    names = [item.name() for item in head.group().split()] if head.at("(") else []
    change.create(name, partial(build_from_query, change, cursor, names), if_absent=if_absent)


def _reads(change: Change, view: Cursor) -> list[str]:
    """The tables whose names are in a view's query."""
    found = set()
    while not view.done:
        if view.peek().kind not in ("word", "quoted"):
            view.next()
        else:
            with suppress(Unreadable):  # as for `t.*`
                name = view.dotted()[-2:]
                if change.catalog.has(Table, change.scope.id(name, Table)):
                    found.add(name[-1])
                continue
            view.index += 1
    return sorted(found)


def _own_sequence(change: Change, cursor: Cursor) -> None:
    def own(table: Table) -> None:
        if column := table.find(column_name):
            column.sequence = (schema or "", sequence)

    cursor.take("IF", "EXISTS")
    _, schema, sequence = change.scope.pieces(cursor.dotted(), Other)
    cursor.until(("OWNED",))
    cursor.expect("OWNED", "BY")
    *table, column_name = cursor.dotted()
    if table:
        change.alter(change.scope.table(tuple(table)), own, if_known=True)


def _move_routine(change: Change, cursor: Cursor) -> None:
    name = cursor.dotted()
    parameters = cursor.group() if cursor.at("(") else None
    if cursor.take("RENAME", "TO"):
        routines.rename(change, name, parameters, (*name[:-1], cursor.name()))
    elif cursor.take("SET", "SCHEMA"):
        routines.rename(change, name, parameters, (cursor.name(), name[-1]))


def _drop(change: Change, cursor: Cursor, kind: str) -> None:
    routine = kind in ("FUNCTION", "PROCEDURE", "ROUTINE")
    if kind not in objects.DROPPABLE and not routine:
        return
    if kind == "INDEX":
        cursor.take("CONCURRENTLY")
    if_exists = cursor.take("IF", "EXISTS")
    cascade = cursor.tokens[-1].key == "CASCADE"
    for item in cursor.split():
        name = item.dotted()
        item.take("WITH")
        parameters = item.group() if item.at("(") else None
        item.take_any(("CASCADE", "RESTRICT"))
        item.finish()
        if routine:
            routines.drop(change, name, parameters)
        objects.drop(change, kind, name, cascade=cascade, if_exists=if_exists)


def _other(change: Change, cursor: Cursor) -> None:
    if session.follow(change, cursor):
        return
    cursor.index = 0
    match cursor.next().key:
        case "DO":
            _do(change, cursor)
        case "TRUNCATE":
            cursor.take("TABLE")
            for item in cursor.split():
                only = item.take("ONLY")
                objects.truncate(change, item.dotted(), only=only)
        case "SELECT" if cursor.until(("INTO",)) and cursor.take("INTO"):
            routines.may_call(change, cursor.tokens)
            _select_into(change, cursor)
        case "INSERT" | "UPDATE" | "DELETE" | "MERGE" | "WITH":
            system.follow(change, cursor)
            _call_extensions(change, cursor)
            dynamic.run_query(change, cursor)
        case "SELECT":
            _call_extensions(change, cursor)
            dynamic.run_query(change, cursor)
        case "CALL":
            dynamic.call(change, cursor)
        case _:
            pass_quietly(cursor)


def _call_extensions(change: Change, query: Cursor) -> None:
    for call in list(calls(query, _EXTENSIONS)):
        cause = f"{call.name} is called for rows that the catalog cannot tell"
        with nullcontext() if call.certain else change.doubting(cause):
            _EXTENSIONS[call.name](change, call)


def _select_into(change: Change, cursor: Cursor) -> None:
    temporary = cursor.take_any(("TEMP", "TEMPORARY"))
    cursor.take("UNLOGGED")
    cursor.take("TABLE")
    name = cursor.dotted()
    if temporary:
        change.scope.session.temporary.append(name[-1])
    else:
        query = Cursor(cursor.tokens, cursor.dialect)
        change.create(name, partial(build_from_query, change, query, []))


def _do(change: Change, cursor: Cursor) -> None:
    with change.deeper(), variables.frame(change, {}):
        flow.run(change, _block(change, cursor))


def _block(change: Change, cursor: Cursor) -> list[Node]:
    language = cursor.next().value if cursor.take("LANGUAGE") else "plpgsql"
    body = cursor.string()
    language = cursor.next().value if cursor.take("LANGUAGE") else language
    cursor.finish()
    try:
        if language.lower() != "plpgsql":
            raise Unreadable("a DO block is in a language other than PL/pgSQL")
        return blocks.read_block(body)
    except Unreadable:
        # The parser has no catalog, so it refuses some valid blocks, as for a qualified type.
        names = named_tables(Cursor.over(body, change.dialect))
        if may_hold_ddl(body) and not names:
            raise
    for table in filter(None, map(change.scope.table, names)):
        change.lose(table, "it has DDL in a DO block that cannot be read")
    return []
