"""MySQL's CREATE TABLE."""

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import Database, Table, check_width
from gatekeeper.ddl.catalog.selects import selected
from gatekeeper.ddl.mysql.definitions import Definition, at_constraint, read_column, read_constraint
from gatekeeper.ddl.mysql.keys import Periods, add_invisible_key, apply_periods
from gatekeeper.ddl.mysql.options import Options, read_options
from gatekeeper.ddl.syntax.cursor import Cursor, Name, keywords
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.model.tables import Dialect, table_id

_QUERY = keywords("AS SELECT IGNORE REPLACE WITH TABLE VALUES")


def build(change: Change, cursor: Cursor, name: Name, table: Table) -> None:
    """Fills in the table from what follows its name."""
    if cursor.at("LIKE") or cursor.at("(", "LIKE"):
        like = cursor.group() if cursor.at("(") else cursor
        like.expect("LIKE")
        copy(change.known(like.dotted()), table)
        like.finish()
        cursor.finish()
        return
    definitions: list[Definition] = []
    periods: Periods = {}
    quoted = cursor.peek(1).kind != "word"
    if cursor.at("(") and cursor.peek(1).key not in _QUERY:
        definitions = _read_elements(cursor.group(), table, periods)
    database = table_id(change.catalog.source, change.scope.pieces(name)[0])
    inherited = change.catalog.get(Database, database)
    options = _read_options(cursor)
    table.charset = options.charset or (inherited.charset if inherited else None)
    table.columns = [definition.column(table.charset) for definition in definitions]
    if quoted and options.engine and options.charset:
        _forget_spellings(table)
    for definition in (each for each in definitions if each.escapes_tools):
        change.effects.defined[definition.name.lower()] = definition.column(None)
    if table.dialect is Dialect.MARIADB:
        table.versioned = options.versioned or any(each.versioned for each in definitions)
    if cursor.take("PARTITION", "BY"):
        cursor.until(_QUERY)
    if cursor.key in _QUERY or cursor.at("("):
        _add_selected(change, cursor, table)
    else:
        cursor.finish()
    if not table.columns:
        raise Unreadable("the table has no columns")
    apply_periods(table, periods)
    change.effects.defined |= {c.name.lower(): c for c in table.columns if c.period}
    add_invisible_key(change, table, options.engine)


def copy(model: Table, table: Table) -> None:
    table.columns, table.key, table.charset = model.columns, model.key, model.charset
    table.versioned = model.versioned


def _read_elements(elements: Cursor, table: Table, periods: Periods) -> list[Definition]:
    definitions: list[Definition] = []
    for element in elements.split():
        if at_constraint(element):
            table.key = read_constraint(element, periods) or table.key
        else:
            definitions.append(definition := read_column(element))
            table.key = [definition.name] if definition.key else table.key
            check_width(len(definitions))
        element.finish()
    return definitions


def _forget_spellings(table: Table) -> None:
    """For a table in the form of a dump, which prints a BOOL as `tinyint(1)` too."""
    for column in table.columns:
        if column.encoding == column.type:
            column.encoding = None


def _read_options(cursor: Cursor) -> Options:
    read_options(cursor, options := Options())
    while cursor.take(","):
        read_options(cursor, options)
    return options


def _add_selected(change: Change, cursor: Cursor, table: Table) -> None:
    """The query's columns come last. One that is also declared has its declared type there."""
    cursor.take_any(("IGNORE", "REPLACE"))
    cursor.take("AS")
    declared = {column.name.lower(): column for column in table.columns}
    picked = [declared.pop(c.name.lower(), c) for c in selected(change, cursor)]
    table.columns = [*declared.values(), *picked]
