"""PostgreSQL's CREATE TABLE, and the columns and constraints that ALTER TABLE also makes."""

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import Attribute, Other, Table, UserType, check_width
from gatekeeper.ddl.catalog.selects import selected
from gatekeeper.ddl.defaults import default_text, next_value
from gatekeeper.ddl.postgres import indexes, sequences
from gatekeeper.ddl.postgres.syntax import Constraint, CreateTable, Definition, Like
from gatekeeper.ddl.postgres.usertypes import typed
from gatekeeper.ddl.syntax.cursor import Cursor, Name
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.ddl.types.postgres import SERIALS
from gatekeeper.model.tables import Dialect


def build(change: Change, statement: CreateTable, table: Table) -> None:
    if replaced := change.catalog.get(Table, table.id):
        sequences.release(change, replaced.columns)
    table.partition, table.unlogged = statement.partition, statement.unlogged
    table.partitioned = statement.partitioned
    columns: dict[str, Attribute] = {}
    constraints: list[Constraint] = []
    for parent in map(change.known, statement.parents):
        for column in parent.columns:
            _merge(columns, inherited(column))
        if statement.partition and parent.key:
            constraints.append(Constraint("key", "", parent.key, deferrable=parent.key_deferrable))
        adopt(change, parent, table)
        if statement.partition:
            change.effects.attached.append((parent.id, table.id))
    if statement.of_type:
        table.of_type = change.scope.id(statement.of_type, UserType)
        composite = change.catalog.get(UserType, table.of_type)
        if not composite or composite.attributes is None:
            raise Unreadable("it is made from a type whose attributes are not known")
        columns = {column.name: column for column in composite.attributes}
    for element in statement.elements:
        match element:
            case Constraint():
                constraints.append(element)
            case Like():
                model = change.known(element.table)
                for column in model.columns:
                    _merge(columns, _like(column, element))
                if element.indexes and model.key:
                    constraints.append(
                        Constraint("key", "", model.key, deferrable=model.key_deferrable)
                    )
            case Definition(name, None) if name in columns:
                _describe(change, columns[name], element)
                constraints += element.constraints
            case Definition():
                _merge(columns, new_column(change, statement.name, element))
                constraints += element.constraints
        check_width(len(columns))
    table.columns = list(columns.values())
    for constraint in constraints:
        if constraint.kind == "not null" and constraint.columns[0] in columns:
            _require(columns[constraint.columns[0]], constraint.name)
        else:
            constrain(table, statement.name[-1], constraint)


def build_from_query(change: Change, query: Cursor, names: list[str], table: Table) -> None:
    table.columns = [
        Attribute(name=c.name, type=c.type, native=c.native) for c in selected(change, query, names)
    ]


def new_column(change: Change, table: Name, definition: Definition) -> Attribute:
    column = typed(change, Attribute(name=definition.name), definition.declared)
    serial = definition.declared is not None and definition.declared.name[-1] in SERIALS
    if serial or definition.identity:
        sequence = sequences.create(change, table, column)
        column.nullable, column.default = False, next_value(sequence) if serial else None
    _describe(change, column, definition)
    return column


def inherited(column: Attribute) -> Attribute:
    return column.model_copy(update={"parents": 1, "local": False, "sequence": None})


def adopt(change: Change, parent: Table, child: Table) -> None:
    child.parents.append(parent.id)
    parent.has_children = True
    change.catalog.put(parent)


def constrain(table: Table, table_name: str, constraint: Constraint) -> None:
    if constraint.kind == "not null":
        _require(table.column(constraint.columns[0]), constraint.name)
    elif constraint.name and table.has_constraint(constraint.name) and constraint.kind == "key":
        raise Unreadable(f"there is a constraint {constraint.name!r} already", "duplicate_object")
    elif constraint.kind == "other":
        table.constraints += {constraint.name} - {"", *table.constraints}
    elif constraint.kind == "unique":
        _make_unique(table, table_name, constraint)
    elif table.key:
        raise Unreadable("the table has a primary key already", "invalid_table_definition")
    elif constraint.index and constraint.index not in table.unique_indexes:
        raise Unreadable(f"the index {constraint.index!r} that becomes the key was never seen")
    else:
        table.key = list(table.unique_indexes.pop(constraint.index, constraint.columns))
        implicit = sequences.implicit_name(table_name, "", "pkey")
        table.key_name = constraint.name or constraint.index or implicit
        table.key_deferrable = constraint.deferrable
        table.rename_constraint(constraint.index, table.key_name)
        indexes.include(table, table.key_name, constraint.included)


def set_default(change: Change, column: Attribute, expression: str) -> None:
    cursor = Cursor.over(expression, Dialect.POSTGRES)
    column.default = default_text(cursor, column.type)
    if (column.default or "").startswith("nextval('") and cursor.tokens[2].kind == "string":
        # The server binds the name to a sequence now, by the search path.
        name = Cursor.over(cursor.tokens[2].value, Dialect.POSTGRES).dotted()
        _, schema, last = change.scope.pieces(name, Other)
        if column.default == next_value(name):
            column.default = next_value((schema or "", last))


def names_in(expression: str) -> list[str]:
    tokens = Cursor.over(expression, Dialect.POSTGRES).tokens
    return sorted({token.value for token in tokens if token.kind in ("word", "quoted")})


def _make_unique(table: Table, table_name: str, constraint: Constraint) -> None:
    """The constraint and its index have one name."""
    columns, included = constraint.columns, constraint.included
    implicit = indexes.made_up(table, table_name, columns + included, "key")
    name = constraint.name or constraint.index or implicit
    if constraint.index:
        table.rename_constraint(constraint.index, name)
    else:
        indexes.add(table, name, columns, included)
    table.constraints += {name} - {*table.constraints}


def _describe(change: Change, column: Attribute, definition: Definition) -> None:
    if definition.default:
        set_default(change, column, definition.default)
    if definition.generated:
        column.computed_from = names_in(definition.generated)


def _require(column: Attribute, name: str) -> None:
    column.nullable, column.constraint = False, column.constraint or name or None


def _like(column: Attribute, like: Like) -> Attribute:
    return Attribute(
        name=column.name,
        type=column.type,
        native=column.native,
        nullable=column.nullable,
        default=column.default if like.defaults else None,
        computed_from=column.computed_from if like.generated else [],
    )


def _merge(columns: dict[str, Attribute], column: Attribute) -> None:
    """A column that is inherited and also declared, or inherited twice, is one column."""
    first = columns.setdefault(column.name, column)
    if first is column:
        return
    if first.local:
        raise Unreadable(f"the column {column.name!r} appears twice", "duplicate_column")
    first.parents += column.parents
    first.local, first.sequence = column.local, column.sequence
    first.nullable = first.nullable and column.nullable
    first.default = first.default if column.default is None else column.default
