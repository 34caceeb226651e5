"""Enums, domains and composite types, whose changes reach tables that the DDL does not name."""

from collections.abc import Callable
from typing import TypeVar

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.catalog.records import Attribute, Table, UserType, check_width
from gatekeeper.ddl.postgres.syntax import Action, Alter, AlterEnum, CreateType, Verb
from gatekeeper.ddl.syntax.cursor import Name
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.ddl.types.postgres import Declared, printed, resolve, spelled
from gatekeeper.model.events import Rewrite
from gatekeeper.model.limits import MAX_DEPTH, MAX_STATEMENT_CHARS
from gatekeeper.model.tables import Dialect
from gatekeeper.model.type_text import parse_type
from gatekeeper.model.types import Choice, Field, List, Opaque, Record, Type


def typed(change: Change, column: Attribute, declared: Declared | None) -> Attribute:
    if declared is None:
        raise Unreadable(f"the column {column.name!r} has no type")
    column.type, column.native = resolve(declared)
    element = column.type.element if isinstance(column.type, List) else column.type
    if isinstance(element, Opaque):
        name = _qualified(change, declared.name)
        if known := change.catalog.get(UserType, change.scope.id(name)):
            column.native = spelled(name) + "[]" * declared.array
            _retype(column, _canonical(known, name))
    return column


def create(change: Change, statement: CreateType) -> None:
    name = _qualified(change, statement.name, existing=False)
    record = UserType(id=change.scope.id(name), members=statement.members)
    if statement.base:
        record.base = typed(change, Attribute(name=""), statement.base)
    if statement.attributes is not None:
        check_width(len(statement.attributes))
        record.attributes = [
            typed(change, Attribute(name=each.name), each.declared) for each in statement.attributes
        ]
    if not change.catalog.has(UserType, record.id):
        _canonical(record, name)
        change.catalog.put(record)
    elif "duplicate_object" in change.caught:
        raise Unreadable("the type exists", "duplicate_object")
    else:
        publish(change, name, record)


def alter(change: Change, statement: Alter | AlterEnum) -> None:
    name = _qualified(change, statement.name)
    record = change.catalog.get(UserType, change.scope.id(name))
    try:
        match statement:
            case AlterEnum(old=None) if not record:
                pass  # its columns are opaque, and one more member leaves them so
            case AlterEnum():
                publish(change, name, _with_member(record, statement))
                if statement.old:
                    _rewrite(change, name, Rewrite.RELABELLED)
            case Alter(actions=[Action(Verb.RENAME, text=new)]):
                move(change, name, (*name[:-1], new))
            case Alter(actions=[Action(Verb.SET_SCHEMA, text=schema)]):
                move(change, name, (*name[:-2], schema, name[-1]))
            case Alter(actions=[action, *_]) if action.verb is not Verb.RENAME_CONSTRAINT:
                publish(change, name, _with_attributes(change, record, statement.actions))
                if _remakes_an_attribute(statement.actions):
                    _rewrite(change, name, Rewrite.COMPUTED)
    except Unreadable as error:
        if error.condition in change.caught:
            raise
        lose(change, name, f"the type {spelled(name)} is altered, and {error}")


def move(change: Change, old: Name, new: Name) -> None:
    def respell(column: Attribute) -> None:
        array = (column.native or "").endswith("[]")
        column.native = spelled(new) + "[]" * array
        if not record or record == UserType(id=record.id):
            _retype(column, Opaque(spelled(new)))

    if record := change.catalog.get(UserType, change.scope.id(old)):
        change.catalog.remove(UserType, record.id)
        change.catalog.put(record.model_copy(update={"id": change.scope.id(new)}))
    _each_use(change, old, respell)


def drop(change: Change, name: Name, *, cascade: bool) -> None:
    """With CASCADE, the columns of the type go with it, as do domains over it."""
    name = _qualified(change, name)
    change.catalog.remove(UserType, change.scope.id(name))
    if not cascade:
        return
    for table in _users(change, Table, name):
        for column in _uses(table, name):
            if table.find(column.name):
                for gone in table.drop(column.name):
                    change.effects.vacate(table.table_id, gone.name)
        change.save(table)
        if table.of_type == change.scope.id(name):
            change.drop(change.scope.name_of(table.id))
    for user in _users(change, UserType, name):
        if user.attributes is None:
            drop(change, change.scope.name_of(user.id), cascade=True)
        else:
            user.attributes = [a for a in user.attributes if a not in _uses(user, name)]
            publish(change, change.scope.name_of(user.id), user)


def _remakes_an_attribute(actions: list[Action]) -> bool:
    dropped = {action.name for action in actions if action.verb is Verb.DROP_COLUMN}
    added = (action.definition for action in actions if action.verb is Verb.ADD_COLUMN)
    return any(each and each.name in dropped for each in added)


def _rewrite(change: Change, name: Name, how: Rewrite) -> None:
    """In every column that holds the type, also within a domain or a composite."""
    for table in _users(change, Table, name):
        change.effects.rewrite(table.table_id, {column.name: how for column in _uses(table, name)})
        change.catalog.put(table)  # Only a table that is written has an event.
    for user in _users(change, UserType, name):
        _rewrite(change, change.scope.name_of(user.id), how)


def _with_member(record: UserType | None, statement: AlterEnum) -> UserType:
    if not record or record.members is None:
        raise Unreadable("its members are not known")
    members, anchor = record.members, statement.old or statement.neighbour
    if statement.member in members:
        if statement.if_absent:
            return record
        raise Unreadable("it has the new member already", "duplicate_object")
    if anchor and anchor not in members:
        raise Unreadable("it lacks the member that is named")
    if statement.old:
        members[members.index(statement.old)] = statement.member
    else:
        place = members.index(anchor) + statement.after if anchor else len(members)
        members.insert(place, statement.member)
    return record


def _with_attributes(change: Change, record: UserType | None, actions: list[Action]) -> UserType:
    if not record or record.attributes is None:
        raise Unreadable("its attributes are not known")
    row = Table(id=record.id, dialect=Dialect.POSTGRES, columns=record.attributes)
    for action in sorted(actions, key=lambda action: action.verb.rank):
        match action:
            case Action(Verb.ADD_COLUMN, definition=new) if new:
                row.add(typed(change, Attribute(name=new.name), new.declared))
            case Action(Verb.SET_TYPE, name, definition=new) if new:
                typed(change, row.column(name), new.declared)
            case Action(Verb.DROP_COLUMN, name) if row.find(name) or not action.conditional:
                row.drop(name)
            case Action(Verb.RENAME_COLUMN, name, new_name):
                row.rename(name, new_name)
    record.attributes = row.columns
    return record


def publish(change: Change, name: Name, record: UserType) -> None:
    """Stores a type, and brings all that use it up to date."""
    earlier = change.catalog.get(UserType, record.id)
    if record == earlier:
        return
    element = _canonical(record, name)
    before, after = (earlier and earlier.members) or [], record.members or []
    renamed = dict(zip(before, after, strict=True)) if len(before) == len(after) else {}

    def refresh(column: Attribute) -> None:
        _retype(column, element)
        if column.default in renamed and column.default not in after:
            column.default = renamed[column.default or ""]

    change.catalog.put(record)
    _each_use(change, name, refresh)
    for table in _users(change, Table, name):
        if table.of_type == record.id:
            change.lose(table.table_id, f"its type {spelled(name)} is altered")


def _each_use(change: Change, name: Name, edit: Callable[[Attribute], None]) -> None:
    for table in _users(change, Table, name):
        for column in _uses(table, name):
            edit(column)
        change.save(table)
    for user in _users(change, UserType, name):
        for column in _uses(user, name):
            edit(column)
        publish(change, change.scope.name_of(user.id), user)


def lose(change: Change, name: Name, cause: str) -> None:
    if record := change.catalog.get(UserType, change.scope.id(name)):
        if record == UserType(id=record.id):
            return
        change.catalog.put(UserType(id=record.id))
    for table in _users(change, Table, name):
        change.lose(table.table_id, cause)
    for user in _users(change, UserType, name):
        lose(change, change.scope.name_of(user.id), cause)


_Holder = TypeVar("_Holder", Table, UserType)


def _users(change: Change, kind: type[_Holder], name: Name) -> list[_Holder]:
    # Each tenant's schema may have a type of this name.
    pieces = (piece.split('"')[0] for piece in printed(name))
    return [
        record
        for record in change.catalog.mentioning(kind, *pieces)
        if record.id.startswith(change.scope.prefix())
        and (_uses(record, name) or getattr(record, "of_type", None) == change.scope.id(name))
    ]


def _uses(record: Table | UserType, name: Name) -> list[Attribute]:
    if isinstance(record, Table):
        columns = [] if record.unknown else record.columns
    else:
        columns = [record.base] if record.base else record.attributes or []
    return [
        column for column in columns if (column.native or "").removesuffix("[]") == spelled(name)
    ]


def _retype(column: Attribute, element: Type) -> None:
    column.type = List(element, optional=True) if (column.native or "").endswith("[]") else element


def _canonical(record: UserType, name: Name) -> Type:
    if record.members is not None:
        return Choice("enum", tuple(record.members))
    if record.attributes is None:
        type_ = (record.base and record.base.type) or Opaque(spelled(name))
    else:
        type_ = Record(tuple(Field(a.name, a.type, True) for a in record.attributes if a.type))
    try:
        # Types that each hold the one before twice would double in size at every level.
        if len(text := str(List(type_))) <= MAX_STATEMENT_CHARS // 10 and parse_type(text):
            return type_
    except ValueError:
        raise Unreadable(f"a type is nested over the limit of {MAX_DEPTH} deep") from None
    raise Unreadable("a type is too large")


def _qualified(change: Change, name: Name, *, existing: bool = True) -> Name:
    return tuple(filter(None, change.scope.pieces(name, *[UserType] * existing)))
