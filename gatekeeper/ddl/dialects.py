"""Picks a dialect's splitter and parser. Each is loaded when first used."""

from collections.abc import Iterable

from gatekeeper.ddl.change import Change
from gatekeeper.ddl.scripts import Splitter, Statement
from gatekeeper.model.tables import Dialect


def statements(text: str, dialect: Dialect) -> Iterable[Statement]:
    # A JSON string can hold half a surrogate pair, which could be neither stored nor parsed.
    text = text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")
    return Splitter(text, dialect)


def follow(change: Change, statement: Statement) -> None:
    from gatekeeper.ddl.mysql import statements as mysql

    mysql.follow(change, statement)
