"""Whether a sink's table can take rows of a shape, and the ALTER that would let it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import SecretStr

from gatekeeper.databases.connect import connect_sql
from gatekeeper.databases.definitions import Description, Redefinition, is_text
from gatekeeper.databases.mysql import target as mysql
from gatekeeper.databases.postgres import target as postgres
from gatekeeper.databases.session import Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.databases.writer import NotATable, Target
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.tables import Dialect
from gatekeeper.model.terms import Match
from gatekeeper.model.types import Choice, Plain, Type
from gatekeeper.policy.contracts import conform

_LOOKS: dict[Dialect | None, Callable[[SqlSession, Table], Target | None]] = {
    Dialect.POSTGRES: postgres.look,
    Dialect.MYSQL: mysql.look,
    Dialect.MARIADB: mysql.look,
}


def check_target(url: SecretStr | str, table: str, shape: ColumnSet) -> tuple[Finding, ...]:
    """Every reason why inserting rows of this shape could fail or alter a value.

    `table` is `name` or `schema.name`. Each finding's hint is the statement that mends it. It reads
    the catalog and writes nothing. Raises `InputError` if there is no such table.
    """
    namespace, _, name = table.rpartition(".")
    relation = Table(namespace.rpartition(".")[2] or None, name)
    with connect_sql(url) as session:
        target = _Target(session, session.source(relation), session.describe(relation))
        if look := _LOOKS.get(session.dialect):
            with suppress(NotATable):  # Of a view, only the columns' types are known.
                target = replace(target, traits=look(session, relation))
        return tuple(target.findings(shape))


def holds(own: Type | None, given: Type, nearest: Callable[[Type], Type]) -> bool:
    """Where the target has no such type, what we would advise in its place must pass."""
    return any(not conform(_only(t), _only(own), Match.READABLE) for t in (given, nearest(given)))


def is_free_text(of: Type | None) -> bool:
    """Whether a value may have any character."""
    return is_text(of) or of in (Plain("json"), Plain("xml"))


@dataclass(frozen=True)
class _Target:
    session: SqlSession
    name: str
    described: Description
    traits: Target | None = None

    def findings(self, shape: ColumnSet) -> Iterator[Finding]:
        sql = self.session.definitions
        fold = sql.folded
        unwritten = {fold(column.name): column for column in self.described.shape.columns}
        for column in shape.columns:
            if (own := unwritten.pop(fold(column.name), None)) is None:
                definition = f"{self.session.quote(column.name)} {sql.sql_type(column.type)}"
                mend = f"ALTER TABLE {self.name} ADD COLUMN {definition};"
                yield _finding(column, f"{self.name} lacks it", mend)
                continue
            yield from self._traits(own, column)
            if not self._holds(own, column):
                message = f"{self.name} has {own.native}, which cannot hold every {column.type}"
                yield _finding(column, message, sql.retyping(self._redefined(own, column)))
            if column.nullable and not own.nullable:
                message = f"it may be null, and is NOT NULL in {self.name}"
                yield _finding(column, message, sql.relaxing(self._redefined(own, column)))
        for own in unwritten.values():
            if not (own.nullable or own.default is not None or own.name in self.described.filled):
                message = f"{self.name} requires it, and the rows have no such column"
                relaxed = self._redefined(own, own)._replace(required=False)
                yield _finding(own, message, sql.relaxing(relaxed))

    def _traits(self, own: Column, column: Column) -> Iterator[Finding]:
        if self.traits and (mends := self.traits.generated.get(own.name)):
            yield _finding(column, f"it is generated in {self.name}", " ".join(mends))
        charset = self.traits and self.traits.charsets.get(own.name)
        if charset and is_free_text(column.type) and not isinstance(own.type, Choice):
            within = replace(self.described, collations={own.name: "utf8mb4_bin"})
            mend = self.session.definitions.retyping(
                self._redefined(own, column)._replace(within=within)
            )
            yield _finding(
                column, f"it is {charset} in {self.name}, which lacks most characters", mend
            )

    def _holds(self, own: Column, column: Column) -> bool:
        nearest = self.session.definitions.nearest
        return column.type is None or holds(own.type, column.type, nearest)

    def _redefined(self, own: Column, column: Column) -> Redefinition:
        kept = own.native if self._holds(own, column) else None
        return Redefinition(
            table=self.name,
            name=self.session.quote(own.name),
            type=self.session.definitions.sql_type(column.type) if kept is None else kept,
            required=not (own.nullable or column.nullable),
            was=own,
            within=self.described,
        )


def _only(of: Type | None) -> ColumnSet:
    return ColumnSet(columns=(Column(name="value", type=of),))


def _finding(column: Column, message: str, hint: str) -> Finding:
    return Finding(
        rule=Rule.CONTRACT,
        severity=Severity.BREAKING,
        column=column.name,
        message=f"{column.name}: {message}",
        hint=hint,
    )
