"""Gives the documents in each row from Kafka to their inspectors."""

import json
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Final

from gatekeeper.cdc.cells import Cells
from gatekeeper.cdc.framing import Headers
from gatekeeper.cdc.prefilter import Check
from gatekeeper.cdc.record import Row
from gatekeeper.inside.inspector import Inspection, Inspector
from gatekeeper.model.contents import MAX_OUTLINES, Inside
from gatekeeper.model.events import Observation
from gatekeeper.model.identity import TableName
from gatekeeper.model.outlines import DATA, ENTRY
from gatekeeper.model.verdicts import Verdict

_NOT_SENT: Final = "__debezium_unavailable_value"
"""Stands for a large value that an update left as it was."""

_BY_DEFAULT: Final = Inside()


class _Table:
    def __init__(self) -> None:
        self.inspectors: dict[tuple[str, str], Inspector] = {}
        self.followed: tuple[Verdict | None, Inside | None] = None, None
        self.outlined: set[tuple[str, str]] = set()
        """The keys of the verdict's outlines."""
        self.turn = 0
        """Counts the changes of `followed`."""

    def follow(self, verdict: Verdict | None, inside: Inside) -> None:
        before, self.followed = self.followed, (verdict, inside)
        if before != self.followed:
            self.turn += 1
            self.outlined = {each.key for each in verdict.contents} if verdict else set()
            for inspector in self.inspectors.values():
                inspector.follow(verdict, inside)


def judged_columns(row: Row, inside: Inside | None) -> list[str]:
    """The same for all rows with one schema, so none of those may pass without a check."""
    if inside is None:
        return list(row.documents)
    return inside.among(row.shape.by_name if row.shape else row.image, row.documents)


class RowInspector:
    """For any number of tables and partitions. The arguments are those of `Inspector`."""

    def __init__(self, *, gates: bool, consumer: str | None = None) -> None:
        self._gates, self._consumer = gates, consumer
        self._tables: dict[TableName, _Table] = {}

    def inspect(
        self, row: Row, verdict: Verdict | None, inside: Inside | None
    ) -> Iterator[Inspection]:
        """Only those that have something to say. What a deleted row held is no news."""
        for column in judged_columns(row, inside) if row.op not in ("d", "t") else ():
            if inspector := self.inspector(row, column, verdict, inside or _BY_DEFAULT):
                yield from filter(any, _inspections(row, column, inspector))

    def news(self, row: Row, verdict: Verdict | None, inside: Inside | None) -> list[Observation]:
        """For a reader that no row waits for."""
        seen = tuple(filter(None, (each.sighting for each in self.inspect(row, verdict, inside))))
        return [Observation(source=row.source, events=seen)] if seen else []

    def check(
        self,
        row: Row,
        verdict: Verdict | None,
        inside: Inside | None,
        cells: Callable[[Sequence[str]], Cells | None],
    ) -> Check | None:
        """Passes the later rows of its signature of which `inspect` would have nothing to say.

        Drop it when there is another verdict. `cells` is `Reader.cells`, for this row.
        """
        columns = judged_columns(row, inside)
        found = (self.inspector(row, column, verdict, inside or _BY_DEFAULT) for column in columns)
        inspectors = [each for each in found if each and not each.learning]
        if len(inspectors) < len(columns) or not (read := cells(columns)):
            return None
        return _check(read, inspectors, self._tables[_name(row)])

    def inspector(
        self, row: Row, column: str, verdict: Verdict | None, inside: Inside
    ) -> Inspector | None:
        """None past the limit of outlines."""
        name = _name(row)
        table = self._tables.get(name) or self._tables.setdefault(name, _Table())
        table.follow(verdict, inside)
        key = column, ENTRY if row.event_type and DATA.search(row.event_type) else row.event_type
        if (inspector := table.inspectors.get(key)) is None:
            if len(table.inspectors) >= MAX_OUTLINES and key not in table.outlined:
                return None
            inspector = table.inspectors[key] = Inspector(
                name, *key, gates=self._gates, tracks=not self._gates, consumer=self._consumer
            )
            inspector.follow(verdict, inside)
        return inspector

    def progress(self) -> Iterator[Observation]:
        """So that a reader which is restarted often still comes to the end of learning."""
        for name, table in self._tables.items():
            told = filter(None, (inspector.progress() for inspector in table.inspectors.values()))
            if events := tuple(told):
                yield Observation(source=name.source, events=events)


def _name(row: Row) -> TableName:
    return TableName(row.source, row.table, row.partial)


def _check(cells: Cells, inspectors: Sequence[Inspector], table: _Table) -> Check:
    turn = table.turn

    def passes(body: bytes, headers: Headers) -> bool:
        # A row from before its table left a parent turns the inspectors to the parent's verdict.
        if table.turn != turn:
            return False
        counts = []
        try:
            if (values := cells(body, headers)) is None:
                return False
            for at, value in enumerate(values):
                if (missed := inspectors[at].foresee(_text(value))) is None:
                    return False
                if missed:
                    counts.append((inspectors[at], missed))
        except Exception:  # Reading the record meets it again, and says what is wrong.
            return False
        # No column counts the row until all have passed it, or reading it would count it again.
        for inspector, missed in counts:
            inspector.pass_over(missed)
        return True

    return passes


def _inspections(row: Row, column: str, inspector: Inspector) -> Iterator[Inspection]:
    if row.updated_fields and column in row.documents:
        yield inspector.inspect_update(row.updated_fields, row.position)
        return
    for image in (row.image, *row.further_images):
        value = image.get(row.fields[column]["field"] if column in row.fields else column)
        yield inspector.inspect(row.unfolded or _text(value), row.position)


def _text(value: object) -> str | bytes | None:
    """Maxwell sends a JSON column as JSON, and the other tools as its text."""
    if value is None or value == _NOT_SENT:
        return None
    return value if isinstance(value, (str, bytes)) else json.dumps(value, default=_plain)


def _plain(value: object) -> object:
    """A struct in Avro may hold bytes, which JSON would have as text."""
    return float(value) if isinstance(value, Decimal) else str(value)
