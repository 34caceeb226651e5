"""Applies an ALTER TABLE in the server's order, which is not the order in which it is written.

Every action names columns as they were before the statement, so `CHANGE a b, CHANGE b a` is a
swap. Only AFTER and a new key name them as they will be.
"""

from dataclasses import replace

from gatekeeper.ddl.catalog.records import Attribute, Table
from gatekeeper.ddl.mysql.alter import Alteration, Redefinition
from gatekeeper.ddl.mysql.definitions import set_default
from gatekeeper.ddl.mysql.keys import apply_periods, has_invisible_key
from gatekeeper.ddl.syntax.cursor import Cursor
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.ddl.types.mysql import DEFAULT_CHARSET, Declared, read_type, refit, resolve
from gatekeeper.model.tables import Dialect


def rebuild(plan: Alteration, table: Table) -> None:
    before = {column.name.lower(): column for column in table.columns}
    table.charset = plan.options.charset or plan.convert_to or table.charset
    if plan.options.versioned is not None:
        table.versioned = plan.options.versioned
    row_id = table.columns[0] if has_invisible_key(table) else None
    definitions = _in_force(plan, before)
    made = [_column(item, plan, table) for item in definitions]
    changed = {i.old.lower(): new for i, new in zip(definitions, made, strict=True) if i.old}
    drops = {name.lower() for name in plan.drops}
    renames = {old.lower(): new for old, new in plan.renames.items()}
    for name in (drops | renames.keys()) - before.keys() - plan.conditional:
        table.column(name)

    # First the columns that were there, each in its place.
    successors = {n: changed.get(n, column) for n, column in before.items() if n not in drops}
    for name, column in successors.items():
        column.period = before[name].period
        if name not in changed:
            column.name = renames.get(name, column.name)
            if plan.convert_to:
                _convert(column, plan.convert_to, table)
    table.columns = list(successors.values())

    # Then additions and moves, from left to right.
    for item, column in zip(definitions, made, strict=True):
        if item.old is None:
            table.columns.append(column)
            successors.setdefault(column.name.lower(), column)
        elif item.old.lower() in drops or item.old.lower() not in before:
            # MariaDB lets a statement redefine a column that it has just added.
            earlier = table.column(item.old)
            table.columns = [*(c for c in table.columns if c is not earlier), column]
        if item.first or item.after:
            table.columns = [other for other in table.columns if other is not column]
            anchor = table.column(item.after) if item.after else None
            place = next((n for n, c in enumerate(table.columns, start=1) if c is anchor), 0)
            table.columns.insert(place, column)

    table.columns.sort(key=lambda column: column is not row_id)
    for name, expression in plan.defaults.items():
        target = successors.get(name.lower()) or table.find(name)
        if target or name.lower() not in plan.conditional:
            set_default(target or table.column(name), expression)
    for name, invisible in plan.invisible.items():
        if target := successors.get(name.lower()):
            target.invisible = invisible
    if not table.columns:
        raise Unreadable("no column would be left")
    table.key = _key(plan, table, successors)
    apply_periods(table, plan.periods)


def _in_force(plan: Alteration, before: dict[str, Attribute]) -> list[Redefinition]:
    """Without those that IF EXISTS or IF NOT EXISTS turns off."""
    kept: list[Redefinition] = []
    taken = set(before)
    for item in plan.definitions:
        name = item.definition.name.lower()
        wanted = item.old.lower() in before if item.old else name not in taken
        if wanted or not item.conditional:
            kept.append(item)
            taken.add(name)
    return kept


def _column(item: Redefinition, plan: Alteration, table: Table) -> Attribute:
    declared = item.definition.declared
    if plan.convert_to and declared.charset != "binary":
        declared.charset = plan.convert_to
    # MySQL resizes even a column whose new type the same statement gives. MariaDB does not.
    if plan.convert_to and item.old and table.dialect is Dialect.MYSQL:
        old = table.column(item.old)
        refit(declared, _declared(old, table), old.charset or DEFAULT_CHARSET)
    return item.definition.column(table.charset)


def _convert(column: Attribute, charset: str, table: Table) -> None:
    old = _declared(column, table)
    if old.textual:
        declared = replace(old, charset=charset)
        refit(declared, old, column.charset or DEFAULT_CHARSET)
        column.type, column.native = resolve(declared, charset)
        column.charset = charset


def _declared(column: Attribute, table: Table) -> Declared:
    return read_type(Cursor.over(column.native or "unknown", table.dialect))


def _key(plan: Alteration, table: Table, successors: dict[str, Attribute]) -> list[str] | None:
    """A key follows its columns through renames, and shrinks when one of them is dropped."""
    # MariaDB applies IF [NOT] EXISTS to a column's own PRIMARY KEY apart from the column.
    added = plan.key or [
        item.definition.name
        for item in plan.definitions
        if item.definition.key and not (item.conditional and table.key)
    ]
    if table.key is None and not plan.drop_key:
        return added or None
    names = [] if plan.drop_key else [name.lower() for name in table.key or ()]
    # A key that is still there means that the new one came with IF NOT EXISTS.
    return [successors[name].name for name in names if name in successors] or added
