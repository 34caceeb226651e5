"""What a server adds to a table's key unasked: MariaDB's periods, and MySQL's invisible key."""

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import SYSTEM_TIME, Attribute, Server, Table
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.model.types import Int

Periods = dict[str, list[str]]
"""By lower-case name: the first and last column of each period, or none for one that is dropped."""

_ROW_ID = "my_row_id"
_SWITCH = "SQL_GENERATE_INVISIBLE_PRIMARY_KEY"
_POSITIONS = {"ON": True, "1": True, "TRUE": True, "OFF": False, "0": False, "FALSE": False}
_LASTING = keywords("GLOBAL PERSIST")
_SCOPES = _LASTING | keywords("SESSION LOCAL PERSIST_ONLY")


def apply_periods(table: Table, periods: Periods) -> None:
    """Marks the columns of these periods, and gives the key the columns that periods add to it.

    A key `(id)` is `(id, till)` if `till` ends the system's period, and `(id, p WITHOUT OVERLAPS)`
    has the end of `p` and then its start. Period columns that nobody declared are in no catalog,
    and so in no shape.
    """
    for column in table.columns:
        if column.period and column.period[0] in periods:
            column.period = None
    for period, names in periods.items():
        for place, name in enumerate(names):
            table.column(name).period = period, place
    bounds = {column.period: column for column in table.columns if column.period}
    for column in bounds.values():
        column.nullable = False
    if not (table.key and bounds):
        return
    *key, last = table.key
    if (last.lower(), 1) in bounds and not table.find(last):
        table.key = [*key, bounds[last.lower(), 1].name, bounds[last.lower(), 0].name]
    system = [bounds[SYSTEM_TIME, n].name for n in (0, 1) if (SYSTEM_TIME, n) in bounds]
    if {name.lower() for name in system}.isdisjoint(name.lower() for name in table.key):
        table.key += system[1:]


def add_invisible_key(change: Change, table: Table, engine: str | None) -> None:
    """For a new table. The binlog and dumps spell the column out, so only a script needs this."""
    if not table.key and engine in (None, "INNODB") and _generates_keys(change):
        column = Attribute(name=_ROW_ID, type=Int(64, signed=False), native="bigint unsigned")
        column.auto_increment = column.invisible = True
        table.columns.insert(0, column)
        table.key = [column.name]


def has_invisible_key(table: Table) -> bool:
    """By its looks, as the server tells it. ALTER keeps such a column first, even against FIRST."""
    first = table.columns[0] if table.columns else None
    return bool(first and first.invisible and [first.name] == table.key == [_ROW_ID])


def follow_set(change: Change, cursor: Cursor) -> None:
    """Notes what the assignments of a SET do to `sql_generate_invisible_primary_key`."""
    session, keyword = change.scope.session, "SESSION"
    for item in Cursor(cursor.tokens[cursor.index :], cursor.dialect).split():
        scope = keyword = item.take_any(_SCOPES) or keyword  # It stands for the later ones too.
        if item.key.startswith("@@"):
            scope = item.next().key[2:] if item.peek(1).key == "." else "SESSION"
            item.take(".")
        if item.peek().kind == "string" or item.peek().value.upper().removeprefix("@@") != _SWITCH:
            continue
        # DEFAULT, or a variable in which the script saved it, gives the server's setting back.
        position = _POSITIONS.get(item.tokens[-1].value.upper())
        if scope in _LASTING:
            session.invisible_keys = _generates_keys(change)  # Only later connections get it.
            change.catalog.put(Server(id=change.catalog.source, invisible_keys=bool(position)))
        elif scope != "PERSIST_ONLY":
            session.invisible_keys = position


def _generates_keys(change: Change) -> bool:
    if (own := change.scope.session.invisible_keys) is not None:
        return own
    server = change.catalog.get(Server, change.catalog.source)
    return bool(server and server.invisible_keys)
