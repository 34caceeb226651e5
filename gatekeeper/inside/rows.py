"""Gives the documents in each row from Kafka to their inspectors."""

import json
from collections.abc import Iterator
from typing import Final

from gatekeeper.cdc.record import Row
from gatekeeper.inside.inspector import Inspection, Inspector
from gatekeeper.model.contents import MAX_OUTLINES, Inside
from gatekeeper.model.events import Observation
from gatekeeper.model.identity import TableName
from gatekeeper.model.outlines import DATA, ENTRY
from gatekeeper.model.verdicts import Verdict

_NOT_SENT: Final = "__debezium_unavailable_value"
"""Stands for a large value that an update left as it was."""


class _Table:
    def __init__(self) -> None:
        self.inspectors: dict[tuple[str, str], Inspector] = {}
        self.followed: tuple[Verdict | None, Inside | None] = None, None


def judged_columns(row: Row, inside: Inside | None) -> list[str]:
    """The same for all rows with one schema, so none of those may pass unread."""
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
            if inspector := self.inspector(row, column, verdict, inside or Inside()):
                yield from filter(any, _inspections(row, column, inspector))

    def news(self, row: Row, verdict: Verdict | None, inside: Inside | None) -> list[Observation]:
        """For a reader that no row waits for."""
        seen = tuple(filter(None, (each.sighting for each in self.inspect(row, verdict, inside))))
        return [Observation(source=row.source, events=seen)] if seen else []

    def inspector(
        self, row: Row, column: str, verdict: Verdict | None, inside: Inside
    ) -> Inspector | None:
        """None past the limit of outlines."""
        name = TableName(row.source, row.table, row.partial)
        table = self._tables.get(name) or self._tables.setdefault(name, _Table())
        if verdict is not table.followed[0] or inside != table.followed[1]:
            table.followed = verdict, inside
            for each in table.inspectors.values():
                each.follow(verdict, inside)
        key = column, ENTRY if row.event_type and DATA.search(row.event_type) else row.event_type
        if (inspector := table.inspectors.get(key)) is None:
            judged = verdict is not None and any(key == each.key for each in verdict.contents)
            if len(table.inspectors) >= MAX_OUTLINES and not judged:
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
    return value if isinstance(value, str | bytes) else json.dumps(value, default=float)
