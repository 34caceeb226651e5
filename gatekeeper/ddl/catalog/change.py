"""One statement at work on the catalog: the operations that every dialect's DDL comes down to."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from typing import TypeVar

from gatekeeper.ddl.catalog.doubt import Outcome, reconcile
from gatekeeper.ddl.catalog.effects import Effects
from gatekeeper.ddl.catalog.records import UNKNOWN_DEFAULT, Migrations, Other, Table, UserType
from gatekeeper.ddl.catalog.scope import UNLISTED_PARTITION, Scope
from gatekeeper.ddl.syntax.cursor import Cursor, Name
from gatekeeper.ddl.syntax.grammar import named_tables, read_head
from gatekeeper.ddl.syntax.lexer import BLANK, Malformed, Token, Unreadable
from gatekeeper.ddl.syntax.scripts import Statement
from gatekeeper.model.errors import InputError
from gatekeeper.model.limits import MAX_DEPTH
from gatekeeper.model.tables import Dialect, TableId, table_id

RUN_TIME = "gatekeeper_run_time_value"
"""Stands in dynamic SQL for a part that only the server can work out."""
_GAP = re.compile(f"{RUN_TIME}|{BLANK}")

MAX_STEPS = 200_000
"""Of one statement's blocks, loops and expressions."""
MANY_STATEMENTS = 500
"""Each costs a hundred steps' time. After so many, what repeats is no longer run one by one."""

Edit = Callable[[Table], None]
T = TypeVar("T")


class ScriptError(InputError):
    """Text that is tied to no table, and may have changed one."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line


class NamedAtRunTime(ScriptError):
    def __init__(self, line: int, id_: TableId) -> None:
        super().__init__(line, "DDL changes a table that is named at run time")
        self.id = id_


class MayFail(Unreadable):
    """Whether an enclosing block's handler runs cannot be told."""


class Change:
    def __init__(
        self,
        scope: Scope,
        line: int,
        split: Callable[[str, Dialect], Iterable[Statement]],
        follow: Callable[["Change", Statement], None],
    ) -> None:
        self.scope = scope
        self.catalog = scope.catalog
        self.dialect = scope.dialect
        self.line = line
        self.effects = Effects()
        self.caught: frozenset[str] = frozenset()
        """The errors that an enclosing block handles."""
        self.malformed: str | None = None
        self.doubtful = False
        self.depth = 0
        """Of SQL within strings and routines."""
        self.calls = 0
        """How many routines are running."""
        self.steps = 0
        self.block: Sequence[Token] = ()
        """The statements of the block that is running."""
        self.followed: list[Statement] = []
        self._split, self._follow = split, follow

    def attempt_all(self, text: str) -> None:
        """For SQL that the statement runs from a string."""
        for statement in self._split(text, self.dialect):
            self.attempt(statement)

    def attempt(self, statement: Statement) -> None:
        """Follows the statement, or else marks the tables that it names as unknown."""
        try:
            if statement.fault:
                raise Malformed(statement.fault)
            self.follow(statement)
        except NamedAtRunTime as error:
            self._lose_matching(error)
        except Unreadable as error:
            if self.handles(error):
                raise
            try:
                names = named_tables(Cursor(statement.tokens, self.dialect))
                tables = [self.scope.table(name) for name in names]
            except Unreadable:
                tables = []
            if not tables:
                raise ScriptError(self.line, str(error)) from None
            if isinstance(error, Malformed) and not self.depth:
                self.malformed = str(error)
            for table in filter(None, tables):
                self.lose(table, str(error))

    def follow(self, statement: Statement) -> None:
        """Whole, or else not at all."""
        self.followed.append(statement)
        if "undefined_table" in self.caught:
            self._require_table(Cursor(statement.tokens, self.dialect))
        with self.atomically():
            self._follow(self, statement)

    def handles(self, error: Unreadable) -> bool:
        return isinstance(error, MayFail) or error.condition in self.caught

    def spend(self) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise Malformed(f"it takes over the limit of {MAX_STEPS:,} steps")

    @contextmanager
    def catching(self, conditions: Set[str]) -> Iterator[None]:
        outer, self.caught = self.caught, self.caught | conditions
        try:
            yield
        finally:
            self.caught = outer

    @contextmanager
    def deeper(self, *, call: bool = False) -> Iterator[None]:
        if self.depth >= MAX_DEPTH // 8:
            raise Unreadable("blocks, routines and dynamic SQL are nested too deep")
        self.depth, self.calls = self.depth + 1, self.calls + call
        try:
            yield
        finally:
            self.depth, self.calls = self.depth - 1, self.calls - call

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """Undoes the block if it raises."""
        effects = self.effects.copy()
        try:
            with self.catalog.journal():
                yield
        except Unreadable:
            self.effects = effects
            raise

    @contextmanager
    def doubting(self, cause: str) -> Iterator[None]:
        """For a block that may or may not run: a table that it would change becomes unknown."""
        outcomes = [Outcome({}, Effects())]
        with self._trial(outcomes):
            yield
        self._settle(outcomes, cause)

    def either(self, cause: str, branches: Iterable[Callable[[], T]]) -> list[T]:
        """One of them runs. A table becomes unknown unless they all leave it in one shape."""
        outcomes: list[Outcome] = []
        results = []
        for branch in branches:
            with self._trial(outcomes):
                results.append(branch())
        self._settle(outcomes, cause)
        return results

    @contextmanager
    def _trial(self, outcomes: list[Outcome]) -> Iterator[None]:
        """Notes what the block does, and undoes it."""
        effects, self.effects = self.effects, Effects()
        doubtful, self.doubtful = self.doubtful, True
        try:
            with self.catalog.journal() as journal:
                yield
        except Unreadable as error:
            if error.condition in self.caught:
                raise MayFail(str(error)) from None
            raise
        finally:
            effects.suspect(own := self.effects)
            self.effects, self.doubtful = effects, doubtful
        outcomes.append(Outcome({key: self.catalog.text(key) for key in journal}, own))
        self.catalog.restore(journal)

    def _settle(self, outcomes: list[Outcome], cause: str) -> None:
        for id_, perhaps in reconcile(self.catalog, outcomes).items():
            self.lose(id_, cause, perhaps=perhaps)

    def create(self, name: Name, build: Edit, *, if_absent: bool = False) -> None:
        """A second definition replaces the first, as when one dump is read after another."""
        id_ = self.scope.id(name)
        if RUN_TIME in id_ or UNLISTED_PARTITION in id_:
            return  # no table that we know is changed, and this one is not guessed at later
        if earlier := self.catalog.get(Table, id_):
            if if_absent:
                return
            if "duplicate_table" in self.caught:
                raise Unreadable("the table exists", "duplicate_table")
        self.scope.end_temporary(name)
        self.catalog.remove(Other, id_)
        table = Table(id=earlier.id if earlier else id_, dialect=self.dialect)
        table.partitions = earlier.partitions if earlier else []
        build(table)
        self.save(table)
        self.effects.stated.add(table.id)

    def known(self, name: Name) -> Table:
        """A table that another is made from."""
        id_ = self.scope.table(name)
        table = self.catalog.get(Table, id_) if id_ else None
        if not table or table.unknown:
            raise Unreadable(f"it is made from {'.'.join(name)}, whose columns are not known")
        return table

    def alter(self, id_: TableId | None, edit: Edit, *, if_known: bool = False) -> None:
        """`if_known` is for an edit that changes no shape, and so is not missed if skipped."""
        table = self.catalog.get(Table, id_) if id_ else None
        if table and not table.unknown:
            edit(table)
            self.save(table)
        elif id_ and not if_known:
            self.lose(id_, "the table is altered, and its definition was never seen")

    def save(self, table: Table) -> None:
        table.settle()
        for column in (column for column in table.columns if _GAP.search(column.default or "")):
            column.default = UNKNOWN_DEFAULT
        if any(_GAP.search(f"{c.name} {c.native}") for c in table.columns):
            raise Unreadable("a part of the statement is put together at run time")
        self.catalog.put(table)

    def lose(self, id_: TableId, cause: str, *, perhaps: bool = False) -> None:
        """Marks a table unknown, with those that inherit from it. The first cause is kept."""
        pending = [self.catalog.get(Table, self._named(id_)) or Table(id=id_, dialect=self.dialect)]
        while pending:
            table = pending.pop()
            pending += [child for child in self.children(table) if not child.unknown]
            cause = cause.replace(RUN_TIME, "...")
            table.unknown = table.unknown or f"line {self.line}: {cause}"
            table.perhaps |= perhaps
            self.catalog.put(table)
            self.effects.stated.add(table.id)

    def children(self, table: Table) -> list[Table]:
        found = self.catalog.mentioning(Table, table.id) if table.has_children else []
        return [child for child in found if table.id in child.parents]

    def drop(self, name: Name) -> None:
        if id_ := self.scope.table(name):
            self.catalog.remove(Table, self._named(id_))
            self.catalog.remove(Migrations, id_.lower())
            self.effects.origins.pop(id_, None)
            if id_ not in self.effects.stated:
                self.effects.dropped.append(id_)
        elif not self.scope.is_temporary(name):
            self.catalog.remove(Other, self.scope.id(name, Other))
        else:
            self.scope.end_temporary(name)

    def rename(self, name: Name, new_name: Name) -> None:
        if UNLISTED_PARTITION in name[-1]:
            return
        new = self._named(self.scope.id(new_name))
        if old := self.scope.table(name):
            self.move(old, new)
        elif self.scope.is_temporary(name):
            self.drop(name)
            self.scope.session.temporary.append(new_name[-1])
        else:
            self.drop(name)
            self.catalog.put(Other(id=new))

    def move(self, old: TableId, new: TableId) -> None:
        cause = f"line {self.line}: it is renamed from {old}, whose definition was never seen"
        unseen = Table(id=self._named(old), dialect=self.dialect, unknown=cause)
        table = self.catalog.get(Table, old) or unseen
        for child in self.children(table):
            child.parents = [new if parent == old else parent for parent in child.parents]
            self.catalog.put(child)
        self.catalog.remove(Table, old)
        self.catalog.remove(Other, new)
        # Where names match in any case, a new spelling is the same table and keeps its id.
        same = self.catalog.get(Table, new)
        table.id = same.id if same else new
        self.catalog.put(table)
        self.effects.rename_table(old, table.table_id)

    def empty(self, id_: TableId | None) -> None:
        if id_:
            self.effects.emptied.append(self._named(id_))

    def drop_database(self, *pieces: str | None) -> None:
        prefix = self._named(table_id(self.catalog.source, *pieces))
        self.catalog.remove_under(prefix)
        self.effects.databases.append(prefix)

    def rename_database(self, old: str, new: str) -> None:
        before, after = (f"{table_id(self.catalog.source, name)}." for name in (old, new))
        for kind in (Table, UserType, Other):
            for record in self.catalog.mentioning(kind, before):
                id_ = TableId(after + record.id.removeprefix(before))
                if record.id.startswith(before) and kind is Table:
                    self.move(TableId(record.id), id_)
                elif record.id.startswith(before):
                    self.catalog.remove(kind, record.id)
                    self.catalog.put(record.model_copy(update={"id": id_}))

    def _require_table(self, cursor: Cursor) -> None:
        """Under a handler for it, as under `IF EXISTS`, a table that was never seen is absent."""
        verb, _, kind = read_head(cursor)
        if kind == "TABLE" and verb != "CREATE" and not cursor.at("IF"):
            cursor.take("ONLY")
            id_ = self.scope.table(cursor.dotted())
            if id_ and RUN_TIME not in id_ and not self.catalog.has(Table, id_):
                raise Unreadable("there is no such table", "undefined_table")

    def _lose_matching(self, error: NamedAtRunTime) -> None:
        """A routine that drops `events_<n>`, to rotate partitions, spares the other tables."""
        parts = error.id.split(RUN_TIME)
        if not self.calls or len(parts) > 4 or not error.id.split(".")[-1].replace(RUN_TIME, ""):
            raise error
        pattern = re.compile(".*".join(map(re.escape, parts)), re.IGNORECASE)
        for table in self.catalog.mentioning(Table):
            if pattern.fullmatch(table.id):
                cause = "a routine has DDL for a table that it names at run time"
                self.lose(table.table_id, cause, perhaps=True)

    def _named(self, id_: TableId) -> TableId:
        if _GAP.search(id_):
            raise NamedAtRunTime(self.line, TableId(id_.replace(BLANK, RUN_TIME)))
        return id_
