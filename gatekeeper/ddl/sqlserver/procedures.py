"""EXEC: `sp_rename`, dynamic SQL and its variables, and procedures that have DDL in them."""

import re

from gatekeeper.ddl.catalog.change import RUN_TIME, Change
from gatekeeper.ddl.catalog.records import Definition, Table
from gatekeeper.ddl.procedural import dynamic, routines, variables
from gatekeeper.ddl.procedural.evaluation import Evaluator
from gatekeeper.ddl.procedural.results import merged
from gatekeeper.ddl.procedural.values import either, is_known, options
from gatekeeper.ddl.syntax.cursor import Cursor, Name
from gatekeeper.ddl.syntax.expressions import listed, read_expression, spell
from gatekeeper.ddl.syntax.lexer import Unreadable, tokenize

_PARAMETERS = ("@OBJNAME", "@NEWNAME", "@OBJTYPE")
_CONSTRAINT_NAME = re.compile(r"(?i)(pk|fk|df|ck|uq|ak|ix)_.*")


def execute(change: Change, cursor: Cursor) -> None:
    if cursor.at("("):
        dynamic.execute(change, dynamic.texts(change, cursor.group()))
        return
    if cursor.peek(1).key == "=":
        cursor.index += 2  # the variable for the return code
    name = cursor.dotted()
    match name[-1].lower():
        case "sp_rename":
            _rename(change, *_arguments(change, cursor))
        case "sp_executesql":
            if cursor.peek(1).key == "=":
                cursor.index += 2
            dynamic.execute(change, dynamic.texts(change, cursor.until((",",))))
        case "sp_msforeachtable":
            texts = dynamic.texts(change, cursor)
            dynamic.execute(change, [text.replace("?", RUN_TIME) for text in texts])
        case _:
            routines.call(change, name[-3:], [_argument(change, item) for item in listed(cursor)])


def read_definition(cursor: Cursor) -> Definition:
    """From what follows the procedure's name."""
    start = cursor.index
    while cursor.until(("AS", "WITH")) and cursor.peek(-1).key.startswith("@") and not cursor.done:
        cursor.next()  # of `@name AS sysname`
    head = cursor.since(start)
    while cursor.until(("AS",)) and cursor.take("AS") and cursor.peek(-2).key == "EXECUTE":
        pass
    parameters = routines.read_parameters(head.group() if head.at("(") else head)
    return Definition(
        parameters=parameters, body=spell(cursor.tokens[cursor.index :], cursor.dialect)
    )


def assign(change: Change, cursor: Cursor) -> None:
    """From past the SELECT, SET or DECLARE."""
    verb, dialect = cursor.peek(-1).key, cursor.dialect
    items, source = cursor.until(("FROM", "WHERE")).split(), cursor.tokens[cursor.index :]
    for item in (item for item in items if item.key.startswith("@")):
        name, compound = item.key, item.until(("=",)).tokens[-1].key
        if not item.take("="):
            if verb == "DECLARE":
                variables.assign(change, name, None)
            continue
        own = item.tokens[item.index :]
        if compound in ("+", "-", "*", "/"):
            own = [*tokenize(f"{name} {compound} (", dialect), *own, *tokenize(")", dialect)]
        query = Cursor([*tokenize("SELECT", dialect), *own, *source], dialect)
        rows = Evaluator(change).rows(read_expression(query))
        earlier = variables.held(change.scope).get(name, RUN_TIME)
        values = [next(iter(merged(rows).values.values()), RUN_TIME)] if rows else []
        value = either(values if any(row.sure for row in rows) else [*values, earlier])
        # It is assigned once for each row, and each time may build on the last.
        builds = name in (token.key for token in own) and [row.sure for row in rows] != [True]
        if builds and not any(map(variables.is_sql, options(value))):
            value = RUN_TIME
        variables.assign(change, name, value)


def _argument(change: Change, item: Cursor) -> routines.Argument:
    name = item.next().key if item.peek(1).key == "=" else None
    item.take("=")
    token = item.peek()
    bare = token.kind in ("word", "quoted") and token.key not in ("NULL", "DEFAULT")
    if bare and not token.key.startswith("@"):
        return routines.Argument(token.value, name)  # a word stands for itself
    return routines.Argument(Evaluator(change).of(item.until(("OUT", "OUTPUT"))), name)


def _arguments(change: Change, cursor: Cursor) -> tuple[Name, str, str]:
    given: dict[str, str] = {}
    for parameter, item in zip(_PARAMETERS, cursor.split(), strict=False):
        value, named, _ = _argument(change, item)
        text = value if isinstance(value, str) and is_known(value) else ""
        given[named or parameter] = "NULL" if value is None and parameter == "@OBJTYPE" else text
    old, new = given.get("@OBJNAME"), given.get("@NEWNAME")
    kind = given.get("@OBJTYPE", "NULL").upper()
    if not old or not new or not kind:
        raise Unreadable("sp_rename is given a name that is known only at run time")
    # Inside the string, a name may have spaces with no brackets around it.
    pieces = re.findall(r'\[((?:[^\]]|\]\])*+)\]|"([^"]*+)"|([^.]+)', old)
    name = tuple(
        bracketed.replace("]]", "]") or quoted or bare for bracketed, quoted, bare in pieces
    )
    if not name or not all(name):
        raise Unreadable("sp_rename is given no name")
    return name, new, kind


def _rename(change: Change, old: Name, new: str, kind: str) -> None:
    owner = change.scope.table(old[:-1]) if len(old) > 1 else None
    known = change.catalog.get(Table, owner or "")
    if kind == "DATABASE":
        change.rename_database(old[-1], new)
    elif kind == "COLUMN" or (kind == "NULL" and known and known.find(old[-1])):
        if owner:
            try:
                change.alter(owner, lambda table: table.rename(old[-1], new))
            except Unreadable as error:
                if change.handles(error):
                    raise
                change.lose(owner, str(error))
            change.effects.rename_columns(owner, {old[-1]: new})
    elif kind == "INDEX" or (kind == "NULL" and known):
        if known and known.rename_constraint(old[-1], new):
            change.catalog.put(known)
    elif kind in ("OBJECT", "NULL") and not _rename_constraint(change, old, new):
        change.rename(old, (*old[:-1], new))


def _rename_constraint(change: Change, old: Name, new: str) -> bool:
    if change.catalog.has(Table, change.scope.id(old)):
        return False
    for table in change.catalog.mentioning(Table, old[-1]):
        if table.rename_constraint(old[-1], new):
            change.catalog.put(table)
            return True
    return bool(_CONSTRAINT_NAME.fullmatch(old[-1]))
