"""A target in PostgreSQL, MySQL, MariaDB or SQLite."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import SecretStr

from gatekeeper.databases.alterations import Alterations
from gatekeeper.databases.connect import connect_sql
from gatekeeper.databases.session import NoSuchTable, Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.databases.target import holds
from gatekeeper.model.columns import Column
from gatekeeper.model.types import Sized, Type
from gatekeeper.relay.targets.needs import Need, key_of
from gatekeeper.relay.targets.table import TargetTable


@dataclass(frozen=True)
class Database:
    url: SecretStr

    @contextmanager
    def table(self, path: Sequence[str]) -> Iterator[TargetTable]:
        with connect_sql(self.url) as session:
            namespace = path[-2] if len(path) > 1 and session.dialect else None
            yield _SqlTable(session, Table(namespace, path[-1]))

    def ping(self) -> None:
        with connect_sql(self.url) as session:
            session.tables()


class _SqlTable(TargetTable):
    most_digits = 65

    def __init__(self, session: SqlSession, table: Table) -> None:
        self._session, self._sql = session, session.definitions
        self._alter = Alterations(session, table)
        self.name = session.source(table)
        try:
            self.described = session.describe(table)
        except NoSuchTable:
            self.described = None

    def folded(self, name: str) -> str:
        return self._sql.folded(name)

    def holds(self, own: Column, form: Type) -> bool:
        return holds(own.type, form, lambda of: self._sql.canonical(self._declared(own, of)))

    def advised(self, need: Need) -> Type | None:
        # Bytes that are sent as text would be stored as the bytes of that text.
        as_text = isinstance(need.declared, Sized) and isinstance(need.sent, Sized)
        return need.sent if as_text else need.declared

    def creating(self, needs: Sequence[Need]) -> list[str]:
        types = {need.name: self._new_type(need) for need in needs}
        return [*self._alter.creating_namespace(), self._alter.creating(types, key_of(needs))]

    def adding(self, need: Need) -> list[str]:
        return [self._alter.adding(need.name, self._new_type(need))]

    def renaming(self, old: str, new: str) -> list[str]:
        return [self._alter.renaming(old, new)]

    def rekeying(self, key: Sequence[str]) -> list[str]:
        assert self.described is not None
        return [self._alter.rekeying(self.described, key)]

    def altering(self, own: Column, to: Type | None, *, relax: bool) -> list[str]:
        assert self.described is not None
        declared = self._declared(own, to) if to else None
        return self._alter.altering(self.described, own, declared, relax=relax)

    def recounting(self, own: Column, finer_by: int, comment: str) -> list[str]:
        assert self.described is not None
        column = self._alter.redefined(self.described, own, "bigint")
        scaled = f"{column.name} {'*' if finer_by > 0 else '/'} {10 ** abs(finer_by)}"
        return [
            *[self._sql.retyping(column)] * (own.type != self._sql.canonical("bigint")),
            f"UPDATE {self.name} SET {column.name} = {scaled};",
            self._sql.commenting(column, self._session.literal(comment)),
        ]

    def _new_type(self, need: Need) -> str:
        declare = self._sql.sql_type if need.place_in_key is None else self._sql.key_type
        return declare(self.advised(need))

    def _declared(self, own: Column, of: Type) -> str:
        in_key = self.described and own.name in (self.described.shape.key or ())
        return self._sql.key_type(of) if in_key else self._sql.sql_type(of)
