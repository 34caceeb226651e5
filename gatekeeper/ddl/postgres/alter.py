"""PostgreSQL's ALTER TABLE, which reaches down to partitions and other children."""

import re
from dataclasses import dataclass, field
from functools import partial

from gatekeeper.ddl.catalog.change import RUN_TIME, Change
from gatekeeper.ddl.catalog.records import Attribute, Table
from gatekeeper.ddl.catalog.streams import UNLOGGED
from gatekeeper.ddl.literals import text_literal
from gatekeeper.ddl.postgres import create, indexes, sequences
from gatekeeper.ddl.postgres.conversions import conversion
from gatekeeper.ddl.postgres.syntax import Action, Alter, Constraint, Verb
from gatekeeper.ddl.postgres.usertypes import typed
from gatekeeper.ddl.syntax.cursor import Name
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.model.events import Identity, Rewrite
from gatekeeper.model.tables import TableId

_KEY_NAME = re.compile(r"(?i).*_pkey\d*|pk_.*|.*_pk")
_OTHER_NAME = re.compile(r"(?i)(.*_)?(fk|fkey|key|check|chk|ck|excl|uniq|unique|uq|uk|ux)\d*(_.*)?")
_FAMILY = (Verb.ATTACH, Verb.DETACH, Verb.INHERIT, Verb.NO_INHERIT)
_STREAM = (Verb.SET_IDENTITY, Verb.SET_LOGGED, Verb.SET_UNLOGGED)


def alter_table(change: Change, statement: Alter) -> None:
    id_ = change.scope.table(statement.name)
    if not id_:
        return
    if statement.if_exists and not change.catalog.has(Table, id_):
        change.effects.skipped.append(id_)
        return
    actions = sorted(statement.actions, key=lambda action: action.verb.rank)
    if edits := [action for action in actions if action.verb not in (*_FAMILY, *_STREAM)]:
        edit = _Edit(change, statement.name, statement.only)
        change.alter(id_, partial(edit.run, edits), if_known=not any(map(_shapes, edits)))
    for action in actions:
        _note_rewrite(change, id_, action)
        if action.verb is Verb.RENAME_COLUMN:
            change.effects.rename_columns(id_, {action.name: action.text})
            change.effects.fill(id_, action.text)
        elif action.verb in _STREAM:
            _set_stream(change, id_, action)
        elif action.verb in (Verb.ATTACH, Verb.DETACH):
            _relate(change, statement.name, action.table, action.verb)
        elif action.verb in _FAMILY:
            _relate(change, action.table, statement.name, action.verb)


def _set_stream(change: Change, id_: TableId, action: Action) -> None:
    """These need no columns, and reach no partition. Rows may be all that is known of the table."""
    table = change.catalog.get(Table, id_)
    if RUN_TIME in id_:
        if action.verb is not Verb.SET_LOGGED and action.identity != "full":
            raise Unreadable("its stream may carry less")
    elif action.verb is Verb.SET_IDENTITY:
        stated = Identity(kind="unknown" if action.name else action.identity)
        change.effects.identities[id_] = None if table else stated
        if table:
            table.identity, table.identity_index = action.identity, action.name or None
    elif table:
        table.unlogged = action.verb is Verb.SET_UNLOGGED
        change.effects.lapsed.update([id_] if table.unlogged else ())
    elif action.verb is Verb.SET_UNLOGGED:
        change.effects.unpublish(id_, UNLOGGED)
    if table:
        change.catalog.put(table)


def _note_rewrite(change: Change, id_: TableId, action: Action) -> None:
    """As far as can be told without the table, whose values change even if it is unknown."""
    if action.casts is None or action.verb is Verb.SET_EXPRESSION:
        change.effects.rewrite(id_, {action.name: Rewrite.COMPUTED})
    elif action.verb is Verb.DROP_COLUMN:
        change.effects.vacate(id_, action.name)
    elif action.verb is Verb.ADD_COLUMN and action.definition:
        change.effects.fill(id_, action.definition.name)


def _shapes(action: Action) -> bool:
    """Whether the action would change a shape, as far as can be told without the table."""
    if action.verb is Verb.DROP_CONSTRAINT:
        return bool(_KEY_NAME.fullmatch(action.name)) or action.name.endswith("_not_null")
    quiet = action.constraint and action.constraint.kind in ("unique", "other")
    return not quiet and action.verb is not Verb.RENAME_CONSTRAINT


@dataclass(slots=True)
class _Edit:
    change: Change
    name: Name
    only: bool
    descendants: dict[str, Table] = field(default_factory=dict)
    children: dict[str, list[Table]] = field(default_factory=dict)

    def run(self, actions: list[Action], table: Table) -> None:
        later: list[Action] = []
        for action in actions:
            if action.verb.rank > Verb.ADD_COLUMN.rank:
                later.append(action)
            elif action.verb is not Verb.ADD_COLUMN or not action.definition:
                self._apply(action, table)
            elif not (action.conditional and table.find(action.definition.name)):
                column = create.new_column(self.change, self.name, action.definition)
                self._add(column, table)
                later += [
                    Action(Verb.ADD_CONSTRAINT, constraint=constraint)
                    for constraint in action.definition.constraints
                ]
        for action in later:
            self._apply(action, table)
        for child in self.descendants.values():
            self.change.save(child)

    def _children(self, table: Table) -> list[Table]:
        """Each is loaded once, so that a child of two parents gets both their changes."""
        if table.id not in self.children:
            found = (child for child in self.change.children(table) if not child.unknown)
            self.children[table.id] = [self.descendants.setdefault(c.id, c) for c in found]
        return self.children[table.id]

    def _family(self, table: Table) -> list[Table]:
        family = [table]
        seen = {table.id}
        for member in () if self.only else family:
            family += [child for child in self._children(member) if child.id not in seen]
            seen.update(child.id for child in self._children(member))
        return family

    def _apply(self, action: Action, table: Table) -> None:
        match action:
            case Action(Verb.DROP_COLUMN, name):
                if table.find(name) or not action.conditional:
                    self._drop(name, table)
            case Action(Verb.ADD_CONSTRAINT, constraint=constraint) if constraint:
                self._constrain(constraint, table)
            case Action(Verb.DROP_CONSTRAINT, name):
                self._unconstrain(name, table)
            case Action(Verb.RENAME_CONSTRAINT, old, new):
                if _is_key(table, old):
                    table.key_name = old
                table.rename_constraint(old, new)
            case Action(Verb.RENAME_COLUMN, old, new):
                for member in self._family(table):
                    column = member.column(old)
                    if column.nullable is False and not column.constraint:
                        column.constraint = self._not_null_name(column)
                    member.rename(old, new)
                    if member is not table:
                        self.change.effects.rename_columns(member.table_id, {old: new})
                        self.change.effects.fill(member.table_id, new)
            case _:
                for member in self._family(table):
                    self._set(action, member)

    def _set(self, action: Action, table: Table) -> None:
        column = table.column(action.name)
        _note_rewrite(self.change, table.table_id, action)
        match action.verb:
            case Verb.SET_TYPE if action.definition:
                old = column.type
                typed(self.change, column, action.definition.declared)
                casts = (typed(self.change, Attribute(name=""), c).type for c in action.casts or ())
                if how := conversion(old, list(filter(None, casts)), column.type):
                    self.change.effects.rewrite(table.table_id, {column.name: how})
                if column.default is not None:
                    column.default = text_literal(column.default, column.type, self.change.dialect)
            case Verb.SET_DEFAULT:
                create.set_default(self.change, column, action.text)
            case Verb.DROP_DEFAULT:
                column.default = None
            case Verb.DROP_NOT_NULL:
                column.nullable, column.constraint = True, None
            case Verb.SET_EXPRESSION | Verb.DROP_EXPRESSION:
                column.computed_from = create.names_in(action.text)

    def _add(self, column: Attribute, table: Table) -> None:
        table.add(column)
        pending = list(self._children(table))
        while pending:
            child = pending.pop()
            if own := child.find(column.name):
                own.parents += 1
            else:
                child.add(create.inherited(column))
                self.change.effects.fill(child.table_id, column.name)
                pending += self._children(child)

    def _drop(self, name: str, table: Table) -> None:
        for gone in table.drop(name):
            self.change.effects.vacated.add((table.table_id, gone.name))
            if gone.sequence:
                sequences.move(self.change, gone.sequence, None)
        pending = list(self._children(table))
        while pending:
            child = pending.pop()
            if column := child.find(name):
                column.parents -= 1
                column.local |= self.only
                if column.parents <= 0 and not column.local:
                    child.drop(name)
                    self.change.effects.vacate(child.table_id, name)
                    pending += self._children(child)

    def _constrain(self, constraint: Constraint, table: Table) -> None:
        create.constrain(table, self.name[-1], constraint)
        required = table.key if constraint.kind == "key" else constraint.columns
        for member in self._family(table)[1:] if constraint.kind in ("key", "not null") else ():
            for name in required or ():
                member.column(name).nullable = False
            if constraint.kind == "key" and member.partition and not member.key:
                member.key = list(required or ())

    def _unconstrain(self, name: str, table: Table) -> None:
        names = {c.constraint or self._not_null_name(c): c for c in table.columns if not c.nullable}
        if _is_key(table, name):
            for member in self._family(table):
                if member is table or member.partition:
                    member.drop_key()
        elif name in names and name not in table.constraints:  # a CHECK may have such a name
            self._apply(Action(Verb.DROP_NOT_NULL, names[name].name), table)
        elif name in (*table.constraints, table.identity_index):
            for member in self._family(table)[1:] if name in table.unique_indexes else ():
                indexes.release(member, table.unique_indexes[name])
            table.drop_index(name)
        elif table.key and (
            RUN_TIME in name or not (table.key_name or _OTHER_NAME.fullmatch(name))
        ):
            raise Unreadable(f"the constraint {name!r} that is dropped may be the primary key")

    def _not_null_name(self, column: Attribute) -> str:
        return sequences.implicit_name(self.name[-1], column.name, "not_null")


def _is_key(table: Table, name: str) -> bool:
    if not table.key or name in table.constraints:
        return False
    if table.key_name is None:
        return bool(_KEY_NAME.fullmatch(name))
    # Where another table had the name first, the server has added a number to it.
    return table.key_name in (name, re.sub(r"(?<=_pkey)\d+$", "", name))


def _relate(change: Change, parent_name: Name, child_name: Name, verb: Verb) -> None:
    parent_id, child_id = (change.scope.id(name, Table) for name in (parent_name, child_name))
    parent, child = (change.catalog.get(Table, id_) for id_ in (parent_id, child_id))
    if verb is Verb.ATTACH and parent_id != child_id:
        change.effects.attached.append((parent_id, child_id))
        change.effects.loaded += [parent_id] if RUN_TIME not in parent_id else []
    elif verb is Verb.DETACH:
        change.effects.detached.append(child_id)
        change.empty(change.scope.table(parent_name))
    if not parent or not child or parent.id == child.id:
        return
    joining = verb in (Verb.ATTACH, Verb.INHERIT)
    if joining == (parent.id in child.parents):
        return
    if joining:
        create.adopt(change, parent, child)
    else:
        child.parents.remove(parent.id)
    child.partition = verb is Verb.ATTACH
    shared = {column.name for column in parent.columns}
    for column in (column for column in child.columns if column.name in shared):
        column.parents += 1 if joining else -1
        column.local = not child.partition and (column.local or column.parents <= 0)
    if child.partition and parent.key and not child.key and not child.unknown:
        child.key = parent.key
    change.save(child)
