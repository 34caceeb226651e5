"""Follows one statement of MySQL or MariaDB."""

from functools import partial

from gatekeeper.ddl.catalog.change import RUN_TIME, Change
from gatekeeper.ddl.catalog.effects import Effects
from gatekeeper.ddl.catalog.records import Database, Other, Table
from gatekeeper.ddl.mysql import programs
from gatekeeper.ddl.mysql.alter import Alteration, read_alteration
from gatekeeper.ddl.mysql.create import build, copy
from gatekeeper.ddl.mysql.keys import follow_set
from gatekeeper.ddl.mysql.rebuild import rebuild
from gatekeeper.ddl.procedural import dynamic, flow, routines, variables
from gatekeeper.ddl.syntax.cursor import Cursor
from gatekeeper.ddl.syntax.grammar import pass_quietly, read_head, refuse_run_on
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.ddl.syntax.scripts import Statement
from gatekeeper.ddl.types.mysql import read_charset
from gatekeeper.model.events import Rewrite
from gatekeeper.model.tables import TableId, table_id
from gatekeeper.model.types import UNKNOWN, Decimal

_UNSIZED = Decimal(UNKNOWN, UNKNOWN)
"""As TiCDC's rows and Maxwell's definitions have it."""


def follow(change: Change, statement: Statement) -> None:
    if isinstance(statement, routines.Body):
        flow.run(change, programs.read_nodes(Cursor.over(statement.text, change.dialect)))
        return
    cursor = Cursor(statement.tokens, change.dialect)
    if cursor.take("SET", "STATEMENT"):
        cursor.until(("FOR",))
        cursor = Cursor(cursor.tokens[cursor.index + 1 :], change.dialect)
    if cursor.at("BEGIN", "NOT", "ATOMIC") or cursor.key in programs.COMPOUND:
        flow.run(change, programs.read_nodes(cursor))
        return
    refuse_run_on(cursor)
    variables.forget_assigned(change, statement.among_data)
    verb, modifiers, kind = read_head(cursor)
    # Older dumps put a table in each view's place, until what the view reads from exists.
    match verb, "VIEW" if statement.for_views and kind == "TABLE" else kind:
        case "CREATE", "TABLE":
            _create_table(change, cursor, temporary="TEMPORARY" in modifiers)
        case "ALTER", "TABLE":
            _alter_table(change, cursor, ignore="IGNORE" in modifiers)
        case "DROP", "TABLE" | "VIEW" | "SEQUENCE":
            tables = kind == "TABLE" and not statement.for_views
            _drop(change, cursor, tables=tables, temporary="TEMPORARY" in modifiers)
        case "RENAME", "TABLE":
            _rename_tables(change, cursor)
        case "DROP", "INDEX":
            cursor.take("IF", "EXISTS")
            if cursor.name().upper() == "PRIMARY" and cursor.take("ON"):
                table = change.scope.table(cursor.dotted())
                change.alter(table, partial(rebuild, Alteration(drop_key=True)))
        case "CREATE", "VIEW" | "SEQUENCE":
            cursor.take("IF", "NOT", "EXISTS")
            change.catalog.put(Other(id=change.scope.id(cursor.dotted())))
        case "CREATE", "PROCEDURE" | "FUNCTION":
            if_absent, name = cursor.take("IF", "NOT", "EXISTS"), cursor.dotted()
            if cursor.at("(") and not (if_absent and routines.is_seen(change, name)):
                routines.define(change, name, programs.read_definition(cursor))
        case "DROP", "PROCEDURE" | "FUNCTION":
            cursor.take("IF", "EXISTS")
            routines.drop(change, cursor.dotted())
        case _, "DATABASE" | "SCHEMA":
            _database(change, cursor, verb, replace="REPLACE" in modifiers)
        case _, "":
            _other(change, cursor)


def _create_table(change: Change, cursor: Cursor, *, temporary: bool) -> None:
    if_absent = cursor.take("IF", "NOT", "EXISTS")
    name = cursor.dotted()
    if temporary:
        change.scope.session.temporary.append(name[-1])
    else:
        change.create(name, partial(build, change, cursor, name), if_absent=if_absent)


def _alter_table(change: Change, cursor: Cursor, *, ignore: bool) -> None:
    if_exists = cursor.take("IF", "EXISTS")
    name = cursor.dotted()
    _skip_wait(cursor)
    unique = cursor.holds("UNIQUE") or cursor.holds("ADD", "PRIMARY")
    plan = read_alteration(cursor)
    plan.removes_rows |= ignore and unique  # Of rows that are alike, it keeps the first.
    table = change.scope.table(name)
    if table and if_exists and not change.catalog.has(Table, table):
        change.effects.skipped.append(table)
        return
    rewritten = _rewritten(change, table, plan)
    if plan.affects_columns or plan.affects_later_statements:
        change.alter(table, partial(rebuild, plan), if_known=not plan.affects_columns)
    if table:
        _note_columns(change.effects, table, plan, rewritten)
    _note_rows(change, table, plan)
    if plan.exchanged:
        _note_rows(change, change.scope.table(plan.exchanged), plan)
    if plan.split_off:
        change.create(plan.split_off, partial(copy, change.known(name)))
    if plan.absorbed:
        change.drop(plan.absorbed)
    if plan.new_name:
        change.rename(name, plan.new_name)
    elif table and plan.options.versioned is not None:
        change.effects.versioned[table] = plan.options.versioned


def _rewritten(change: Change, table: TableId | None, plan: Alteration) -> dict[str, Rewrite]:
    """The columns that get an expression or a scale which they are not known to have had."""
    redefined = {item.old.lower(): item.definition for item in plan.definitions if item.old}
    known = change.catalog.get(Table, table) if table and redefined else None
    had = {c.name.lower(): c for c in known.columns} if known and not known.unknown else {}
    rewritten = {}
    for name, new in redefined.items():
        old = had.get(name)
        if new.expression and new.expression != (old and old.expression):
            rewritten[new.name.lower()] = Rewrite.COMPUTED
        elif old and old.type == _UNSIZED and isinstance(new.column(None).type, Decimal):
            rewritten[new.name.lower()] = Rewrite.RESCALED
    return rewritten


def _note_columns(
    effects: Effects, table: TableId, plan: Alteration, rewritten: dict[str, Rewrite]
) -> None:
    changed = {item.old: item.definition.name for item in plan.definitions if item.old}
    effects.rename_columns(table, changed | plan.renames)
    effects.rewrite(table, rewritten)
    effects.vacated.update((table, name.lower()) for name in plan.drops)
    for item in plan.definitions:
        new, name = item.definition, item.definition.name.lower()
        effects.fill(table, name)
        if new.default and not item.old:
            effects.defaulted.add((table, name))
        if item.old or new.escapes_tools or new.declared.members:
            effects.defined[name] = new.column(None)
    for name in plan.renames.values():
        effects.fill(table, name.lower())


def _note_rows(change: Change, table: TableId | None, plan: Alteration) -> None:
    if plan.removes_rows:
        change.empty(table)
    if table and plan.adds_rows:
        change.effects.loaded.append(table)


def _drop(change: Change, cursor: Cursor, *, tables: bool, temporary: bool) -> None:
    cursor.take("IF", "EXISTS")
    for item in cursor.split():
        name = item.dotted()
        _skip_wait(item)
        item.take_any(("RESTRICT", "CASCADE"))
        item.finish()
        if not tables:
            change.catalog.remove(Other, change.scope.id(name))
        elif not temporary or change.scope.is_temporary(name):
            change.drop(name)


def _rename_tables(change: Change, cursor: Cursor) -> None:
    if_exists = cursor.take("IF", "EXISTS")
    for pair in cursor.split():
        old = pair.dotted()
        _skip_wait(pair)
        pair.expect("TO")
        new = pair.dotted()
        pair.finish()
        table = change.scope.table(old)
        if if_exists and table and not change.catalog.has(Table, table):
            change.effects.skipped.append(table)
        else:
            change.rename(old, new)


def _database(change: Change, cursor: Cursor, verb: str, *, replace: bool) -> None:
    cursor.take("IF", "EXISTS")
    if_absent = cursor.take("IF", "NOT", "EXISTS")
    unnamed = verb == "ALTER" and cursor.key in ("DEFAULT", "CHARACTER", "CHARSET", "COLLATE")
    name = change.scope.session.database if unnamed else cursor.name()
    name = name and change.catalog.spelled(name)
    if verb == "RENAME":
        raise Unreadable("RENAME DATABASE is not a statement of this dialect")
    if verb == "DROP":
        cursor.finish()
    if verb == "DROP" or replace:
        change.drop_database(name)
    id_ = table_id(change.catalog.source, name)
    cursor.until(("CHARACTER", "CHARSET", "COLLATE"))
    if (charset := read_charset(cursor)) and not (if_absent and change.catalog.has(Database, id_)):
        change.catalog.put(Database(id=id_, charset=charset))


def _other(change: Change, cursor: Cursor) -> None:
    session = change.scope.session
    match (first := cursor.next()).key:
        case "USE":
            session.database = cursor.name()
            cursor.finish()
        case "\\u":
            session.database = first.value.strip("`;")
        case "TRUNCATE":
            cursor.take("TABLE")
            change.empty(change.scope.table(cursor.dotted()))
            _skip_wait(cursor)
            cursor.finish()
        case "SET":
            follow_set(change, cursor)
            for item in cursor.split():
                _set(change, item)
        case "SELECT":
            if nodes := programs.read_select(cursor):
                flow.run(change, nodes)
            else:
                variables.forget_assigned(change, cursor.tokens)
        case "PREPARE":
            dynamic.assign(change, variables.prepared(cursor.name()), _past(cursor, "FROM"))
        case "EXECUTE" if cursor.take("IMMEDIATE"):
            dynamic.execute(change, dynamic.texts(change, cursor.until(("USING",))))
        case "EXECUTE":
            text = variables.held(change.scope).get(variables.prepared(cursor.name()), RUN_TIME)
            dynamic.execute(change, dynamic.texts_of(text))
        case "CALL":
            dynamic.call(change, cursor)
        case "SOURCE" | "\\.":
            raise Unreadable("it reads another file; give that file in its place")
        case command if not command.startswith("\\"):
            pass_quietly(cursor)
            variables.forget_assigned(change, cursor.tokens)


def _set(change: Change, item: Cursor) -> None:
    name = item.peek().value.upper()
    user = name.startswith("@") and not name.startswith("@@")
    if (user or name in variables.held(change.scope)) and item.peek(1).key in (":", "="):
        item.next()
        dynamic.assign(change, name, _past(item, ":", "="))


def _past(cursor: Cursor, *optional: str) -> Cursor:
    for key in optional:
        cursor.take(key)
    return cursor


def _skip_wait(cursor: Cursor) -> None:
    if cursor.take("WAIT"):
        cursor.integer()
    cursor.take("NOWAIT")
