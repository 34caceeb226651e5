"""Picks a dialect's splitter and parser. Each is loaded when first used."""

from collections.abc import Iterable

from gatekeeper.ddl.catalog.change import Change
from gatekeeper.ddl.procedural.history import note_rows
from gatekeeper.ddl.syntax.scripts import Splitter, Statement
from gatekeeper.model.tables import Dialect


def as_read(text: str) -> str:
    """The text that the offsets of its statements' tokens are in."""
    # A JSON string can hold half a surrogate pair, which could be neither stored nor parsed.
    return text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")


def statements(text: str, dialect: Dialect) -> Iterable[Statement]:
    text = as_read(text)
    if dialect is Dialect.SQLSERVER:
        from gatekeeper.ddl.sqlserver.batches import split

        return split(text)
    return Splitter(text, dialect)


def follow(change: Change, statement: Statement) -> None:
    if change.dialect is Dialect.POSTGRES:
        from gatekeeper.ddl.postgres.statements import follow as in_dialect
    elif change.dialect is Dialect.SQLSERVER:
        from gatekeeper.ddl.sqlserver.statements import follow as in_dialect
    else:
        from gatekeeper.ddl.mysql.statements import follow as in_dialect
    in_dialect(change, statement)
    note_rows(change, statement)
