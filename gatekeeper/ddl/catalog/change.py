"""One statement at work on the catalog: the operations that every dialect's DDL comes down to."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from gatekeeper.ddl.catalog.effects import Effects
from gatekeeper.ddl.catalog.records import Other, Table, UserType
from gatekeeper.ddl.catalog.scope import Scope
from gatekeeper.ddl.syntax.cursor import Cursor, Name
from gatekeeper.ddl.syntax.grammar import named_tables
from gatekeeper.ddl.syntax.lexer import Malformed, Unreadable
from gatekeeper.ddl.syntax.scripts import Statement
from gatekeeper.model.errors import InputError
from gatekeeper.model.tables import Dialect, TableId, table_id

RUN_TIME = "gatekeeper_run_time_value"
"""Stands in dynamic SQL for a part that only the server can work out."""

Edit = Callable[[Table], None]


class ScriptError(InputError):
    """Text that is tied to no table, and may have changed one."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line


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
        """Of SQL within strings."""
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
            with self.atomically():
                self._follow(self, statement)
        except Unreadable as error:
            if error.condition in self.caught:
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
        effects, self.effects = self.effects, Effects()
        doubtful, self.doubtful = self.doubtful, True
        try:
            with self.catalog.journal() as journal:
                yield
        finally:
            effects.suspect(self.effects)
            self.effects, self.doubtful = effects, doubtful
        for before, after in self.catalog.tables_in(journal):
            table = before or after
            if table and not (before and after and after.shape and before.shape == after.shape):
                self.lose(table.table_id, cause)

    def create(self, name: Name, build: Edit, *, if_absent: bool = False) -> None:
        """A second definition replaces the first, as when one dump is read after another."""
        id_ = self.scope.id(name)
        if RUN_TIME in id_:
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
        if any(RUN_TIME in f"{c.name} {c.native} {c.default}" for c in table.columns):
            raise Unreadable("a part of the statement is put together at run time")
        self.catalog.put(table)

    def lose(self, id_: TableId, cause: str) -> None:
        """Marks a table unknown, with those that inherit from it. The first cause is kept."""
        pending = [self.catalog.get(Table, self._named(id_)) or Table(id=id_, dialect=self.dialect)]
        while pending:
            table = pending.pop()
            pending += [child for child in self.children(table) if not child.unknown]
            cause = cause.replace(RUN_TIME, "...")
            table.unknown = table.unknown or f"line {self.line}: {cause}"
            self.catalog.put(table)
            self.effects.stated.add(table.id)

    def children(self, table: Table) -> list[Table]:
        found = self.catalog.mentioning(Table, table.id) if table.has_children else []
        return [child for child in found if table.id in child.parents]

    def drop(self, name: Name) -> None:
        if id_ := self.scope.table(name):
            self.catalog.remove(Table, self._named(id_))
            self.effects.origins.pop(id_, None)
            if id_ not in self.effects.stated:
                self.effects.dropped.append(id_)
        elif not self.scope.is_temporary(name):
            self.catalog.remove(Other, self.scope.id(name, Other))
        else:
            self.scope.end_temporary(name)

    def rename(self, name: Name, new_name: Name) -> None:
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

    def _named(self, id_: TableId) -> TableId:
        if RUN_TIME in id_:
            raise ScriptError(self.line, "DDL changes a table that is named at run time")
        return id_
