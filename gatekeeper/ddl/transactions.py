"""Follows a script's transactions, and which tables each may have written rows to."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from gatekeeper.ddl.catalog.effects import DdlEvent
from gatekeeper.ddl.catalog.records import Table
from gatekeeper.ddl.catalog.scope import Scope
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.lexer import Lexer, Unreadable
from gatekeeper.ddl.syntax.scripts import Statement
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.events import Sighting, TableEvent
from gatekeeper.model.tables import TableId

_WRITE_NOTHING = keywords(
    """CREATE ALTER DROP TRUNCATE COMMENT GRANT REVOKE SET RESET LOCK ANALYZE REINDEX BEGIN START
    SAVE SAVEPOINT RELEASE COMMIT END ROLLBACK ABORT"""
)
_WRITE_TO_ONE = keywords("INSERT UPDATE DELETE MERGE COPY")
_MAY_WRITE = re.compile(r"(?i)(?<!\bON )\b(INSERT|UPDATE|DELETE|MERGE|COPY|PERFORM|CALL|EXECUTE)\b")
_CALLED = re.compile(r'([\w$]+|")\s*\(')
_ONLY_READ = keywords(
    """SELECT FROM WHERE AND OR NOT IN EXISTS CAST COALESCE COUNT MIN MAX SET_CONFIG SETVAL NEXTVAL
    PG_GET_SERIAL_SEQUENCE PG_ADVISORY_LOCK PG_ADVISORY_XACT_LOCK PG_ADVISORY_UNLOCK PG_SLEEP"""
)
"""What may stand before a bracket in the queries that migration tools put between statements."""


class Within(NamedTuple):
    """A statement's place in a transaction, by the numbers of the script's statements."""

    began: int
    number: int
    undoes: int | None = None
    """Of a rollback: the statement that it goes back to."""


class Transactions:
    def __init__(self, text: str, scope: Scope) -> None:
        self._text, self._scope = text, scope
        self._savepoints = [-1] * len(scope.session.savepoints)
        self._writes: Counter[TableId | None] = Counter()
        """Under None, those of statements that may have written anywhere."""

    def follow(self, number: int, statement: Statement) -> Within | None:
        """Call it once the statement has run. None if it ran by itself."""
        opened, depth = self._savepoints, len(self._scope.session.savepoints)
        self._savepoints = [*opened, *[number] * depth][:depth]
        if not opened:
            return None
        if rolls_back(statement):
            return Within(opened[0], number, undoes=opened[max(depth - 1, 0)])
        if may_write(statement):
            self._writes[self._target(statement)] += 1
        return Within(opened[0], number)

    def marked(
        self,
        statement: Statement,
        events: Iterable[DdlEvent],
        written: Sequence[tuple[Table | None, Table | None]],
    ) -> Iterator[DdlEvent]:
        """The events, with what it takes to net them. A statement that may write gives none."""
        if rolls_back(statement) or may_write(statement):
            yield from events
            return
        found = {new.id: old for old, new in written if new}
        dropped = any(new is None for _, new in written)
        for event in events:
            if isinstance(event, TableEvent):
                event = event.but(writes=self._writes[None] + self._writes[event.table])
            # With another table gone, this may be that one under a new name.
            if isinstance(event, Sighting) and event.table in found and not dropped:
                old = found[event.table]
                event = event.but(before=old.shape if old else ColumnSet(columns=()))
            yield event

    def _target(self, statement: Statement) -> TableId | None:
        """None if the rows may land elsewhere, as through a view or among partitions."""
        if _verb(statement) not in _WRITE_TO_ONE:
            return None
        lexer = Lexer(self._text, self._scope.dialect)
        lexer.offset = statement.tokens[0].end
        with suppress(Unreadable):
            cursor = Cursor(list(islice(iter(lexer.next, None), 8)), self._scope.dialect)
            cursor.take_any(("INTO", "FROM"))
            cursor.take("ONLY")
            id_ = self._scope.table(cursor.dotted())
            table = self._scope.catalog.get(Table, id_) if id_ else None
            if not (table and (table.parents or table.has_children or table.partitions)):
                return id_
        return None


def may_write(statement: Statement) -> bool:
    match _verb(statement):
        case "DO":
            return bool(_MAY_WRITE.search(statement.text))
        case "SELECT":
            return not _only_reads(statement.text)
        case verb:
            return verb not in _WRITE_NOTHING


def _only_reads(query: str) -> bool:
    words = query.upper()
    return not re.search(r"\bINTO\b", words) and set(_CALLED.findall(words)) <= _ONLY_READ


def rolls_back(statement: Statement) -> bool:
    return _verb(statement) in ("ROLLBACK", "ABORT")


def _verb(statement: Statement) -> str:
    return statement.tokens[0].key if statement.tokens else ""
