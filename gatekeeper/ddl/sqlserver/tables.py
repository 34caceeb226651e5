"""SQL Server's CREATE TABLE and ALTER TABLE."""

import re
from dataclasses import dataclass, field
from functools import partial

from gatekeeper.ddl.catalog.change import RUN_TIME, Change
from gatekeeper.ddl.catalog.records import Attribute, Table, check_width
from gatekeeper.ddl.procedural.columns import default_name
from gatekeeper.ddl.sqlserver.definitions import (
    Element,
    read_element,
    read_typed,
    set_default,
    skip_storage,
)
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.lexer import Unreadable

_QUIET = keywords("CHECK NOCHECK ENABLE DISABLE SET REBUILD")
_KEY_NAME = re.compile(r"(?i)pk_.*|.*_pk")
_OTHER_NAME = re.compile(r"(?i)(fk|ck|chk|uq|uk|ak|ix|ux)_.*")
_DEFAULT_NAME = re.compile(r"(?i)df_.*")


@dataclass(slots=True)
class _Drops:
    columns: dict[str, bool] = field(default_factory=dict)
    """Each with whether it came with IF EXISTS."""
    constraints: list[str] = field(default_factory=list)


def build(change: Change, cursor: Cursor, table: Table) -> None:
    items = cursor.group().split()
    check_width(len(items) // 2)
    # A comma may trail the last element.
    _add(
        [read_element(change, item) for item in items if item.tokens or item is not items[-1]],
        table,
    )
    skip_storage(cursor)
    cursor.finish()
    if not table.columns:
        raise Unreadable("the table has no columns")


def alter(change: Change, cursor: Cursor) -> None:
    table = change.scope.table(cursor.dotted())
    _ = cursor.take("WITH", "CHECK") or cursor.take("WITH", "NOCHECK")
    if cursor.take("ADD"):
        elements = [read_element(change, item) for item in cursor.split()]
        quiet = not any(each.column or each.key or each.default for each in elements)
        change.alter(table, partial(_add, elements), if_known=quiet)
    elif cursor.take("ALTER", "COLUMN"):
        name = cursor.name()
        if not cursor.take_any(("ADD", "DROP")):  # a property such as ROWGUIDCOL or MASKED
            column = read_typed(change, cursor, name).column
            change.alter(table, partial(_redefine, column or Attribute(name=name)))
    elif cursor.take("DROP"):
        drops = _read_drops(cursor)
        shaping = (_KEY_NAME.fullmatch(n) or _DEFAULT_NAME.fullmatch(n) for n in drops.constraints)
        change.alter(table, partial(_drop, drops), if_known=not (drops.columns or any(shaping)))
    elif cursor.take("SWITCH"):
        change.empty(table)
    elif not (cursor.take_any(_QUIET) or cursor.take("ALTER", "INDEX")):
        raise cursor.unexpected("an action such as ADD, DROP or ALTER COLUMN")


def _add(elements: list[Element], table: Table) -> None:
    table.columns += [element.column for element in elements if element.column]
    table.settle()
    for element in elements:
        if element.key:
            if table.key:
                raise Unreadable("the table has a primary key already")
            table.key, table.key_name = element.key, element.key_name
        if element.default:
            column = element.column or table.column(element.default_for)
            set_default(column, element)
        table.constraints += [name for name in element.others if not table.has_constraint(name)]


def _redefine(new: Attribute, table: Table) -> None:
    """The default stays, as it is a constraint of its own. NOT NULL goes unless it is repeated."""
    column = table.column(new.name)
    column.type, column.native, column.nullable = new.type, new.native, new.nullable


def _read_drops(cursor: Cursor) -> _Drops:
    drops, kind, conditional = _Drops(), "CONSTRAINT", False
    for item in cursor.split():
        if item.take("PERIOD", "FOR", "SYSTEM_TIME"):
            continue
        if word := item.take_any(("COLUMN", "CONSTRAINT", "INDEX")):
            kind, conditional = word, False
        conditional |= item.take("IF", "EXISTS")
        name = item.name()
        skip_storage(item)
        item.finish()
        if kind == "COLUMN":
            drops.columns[name] = conditional
        elif kind == "CONSTRAINT":
            drops.constraints.append(name)
    return drops


def _drop(drops: _Drops, table: Table) -> None:
    for name in drops.constraints:
        _drop_constraint(name, table)
    for name, conditional in drops.columns.items():
        if table.find(name) or not conditional:
            table.drop(name)


def _drop_constraint(name: str, table: Table) -> None:
    """A name that was never seen is one that the server made up, or one from before the seeding."""
    wanted = name.lower()
    unnamed = [c for c in table.columns if c.default is not None and not c.constraint]
    defaults = [c for c in table.columns if default_name(c).lower() == wanted]
    if not defaults and not table.has_constraint(name):
        defaults = [column for column in unnamed if _names_default(wanted, column)]
    unnamed_key = table.key and not table.key_name
    if wanted in map(str.lower, table.constraints):
        table.constraints = [other for other in table.constraints if other.lower() != wanted]
    elif wanted == (table.key_name or "").lower() or (unnamed_key and _KEY_NAME.fullmatch(name)):
        table.key, table.key_name = [], None
    elif len(defaults) == 1:
        defaults[0].default = defaults[0].constraint = None
    elif RUN_TIME in name or (
        (unnamed or unnamed_key)
        and (table.seeded or _DEFAULT_NAME.fullmatch(name))
        and not _OTHER_NAME.fullmatch(name)
    ):
        raise Unreadable(f"the constraint {name!r} that is dropped may be the key or a default")


def _names_default(name: str, column: Attribute) -> bool:
    """`DF_orders_total` by custom, or the server's `DF__orders__tota__5EBF139D`."""
    if made_up := re.fullmatch(r"df__.+?__(.+)__[0-9a-f]{8,16}", name):
        return column.name.lower().startswith(made_up[1])
    return name.startswith("df_") and name.endswith(f"_{column.name.lower()}")
