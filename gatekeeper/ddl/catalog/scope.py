"""Turns the names in a statement into ids, by the state of the connection that it came on."""

from typing import Any

from gatekeeper.ddl.catalog.catalog import Catalog, Journal
from gatekeeper.ddl.catalog.records import Other, Record, Savepoint, Session, Table
from gatekeeper.ddl.syntax.cursor import Name
from gatekeeper.ddl.syntax.lexer import Unreadable
from gatekeeper.model.tables import Dialect, TableId, table_id

UNNAMED_DATABASE = "gatekeeper_current_database"
"""What `DATABASE()` gives where no name of it is known."""
UNLISTED_PARTITION = "gatekeeper_unlisted_partition"
"""The name of one that the server may have and the catalog lacks. DDL on it changes no shape."""

_DEFAULT_SCHEMAS = {Dialect.POSTGRES: "public", Dialect.SQLSERVER: "dbo"}


class Scope:
    def __init__(self, catalog: Catalog, dialect: Dialect, database: str | None) -> None:
        self.catalog = catalog
        self.dialect = dialect
        saved = catalog.get(Session, catalog.source)
        fresh = Session(id=catalog.source, given=database, database=database)
        self.session = saved if saved and saved.given == database else fresh
        self.values: dict[str, Any] | None = None
        """The variables, once one is used. The session has only those that are fit to be saved."""

    def close(self, statements: int) -> None:
        """Saves what outlives the script.

        A lone statement is one of a series sent on one connection, so it leaves everything. A
        longer script leaves only its database, for a later one that names none.
        """
        session, given = self.session, self.session.given
        if statements > 1:
            session = Session(id=session.id, given=given, database=given or session.database)
        if session == Session(id=session.id, given=given, database=given):
            self.catalog.remove(Session, session.id)
        else:
            self.catalog.put(session)

    def pieces(self, name: Name, *kinds: type[Record]) -> tuple[str | None, str | None, str]:
        """The database, schema and name. The search path is tried for an object of these kinds."""
        default = _DEFAULT_SCHEMAS.get(self.dialect)
        if len(name) > (3 if default else 2):
            raise Unreadable("a name has too many parts")
        name = name[1:] if name[0] == UNNAMED_DATABASE and len(name) > 1 else name
        name = tuple(map(self.catalog.spelled, name))
        if not default:
            return name[0] if len(name) == 2 else self._database, None, name[-1]
        database, schema, last = ("", "", *name)[-3:]
        current = database or self._database
        if self.dialect is Dialect.SQLSERVER and schema.lower() == default:
            schema = default
        path = [schema] if schema else self.session.search_path or [default]
        for candidate in path:
            id_ = table_id(self.catalog.source, current, candidate, last)
            if any(self.catalog.has(kind, id_) for kind in kinds):
                return current, candidate, last
        return current, path[0], last

    def id(self, name: Name, *kinds: type[Record]) -> TableId:
        return table_id(self.catalog.source, *self.pieces(name, *kinds))

    def prefix(self) -> str:
        """How the ids in the current database start."""
        return "".join(f"{piece}." for piece in (self.catalog.source, self._database) if piece)

    @property
    def _database(self) -> str | None:
        return self.session.database and self.catalog.spelled(self.session.database)

    def name_of(self, id_: str) -> Name:
        """The schema and name of an object in the current database."""
        return tuple(id_.removeprefix(self.prefix()).split(".", 1))

    def table(self, name: Name) -> TableId | None:
        """The table that a name refers to; None if it is a view, a sequence or temporary."""
        id_ = self.id(name, Table, Other)
        other = self.catalog.has(Other, id_) and not self.catalog.has(Table, id_)
        if other or self.is_temporary(name) or UNLISTED_PARTITION in name[-1]:
            return None
        known = self.catalog.get(Table, id_) if self.dialect is Dialect.SQLSERVER else None
        return TableId(known.id) if known else id_

    def is_temporary(self, name: Name) -> bool:
        if self.dialect is Dialect.SQLSERVER:
            return name[-1].startswith(("#", "@")) or name[0].lower() == "tempdb"
        if self.dialect is Dialect.POSTGRES and len(name) > 1:
            return name[-2] == "pg_temp"
        return self.catalog.spelled(name[-1]) in map(self.catalog.spelled, self.session.temporary)

    def end_temporary(self, name: Name) -> None:
        spelled, names = self.catalog.spelled, self.session.temporary
        if found := [each for each in names if spelled(each) == spelled(name[-1])]:
            names.remove(found[0])

    def note(self, journal: Journal) -> None:
        """Remembers how to undo a statement, for as long as its transaction is open."""
        if self.session.savepoints:
            for key, text in journal.items():
                self.session.savepoints[-1].before.setdefault(key, text)

    def begin(self, savepoint: str | None = None) -> None:
        if savepoint or not self.session.savepoints:
            self.session.savepoints.append(Savepoint(name=savepoint))

    def commit(self) -> None:
        self.session.savepoints.clear()

    def roll_back(self, savepoint: str | None = None) -> None:
        open_ = self.session.savepoints
        named = savepoint is not None and any(point.name == savepoint for point in open_)
        while open_:
            point = open_.pop()
            self.catalog.restore(point.before)
            if named and point.name == savepoint:
                open_.append(Savepoint(name=savepoint, before=point.before))
                return
