"""Gives the documents in each row from Kafka to their inspectors."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Final, TypeAlias

from gatekeeper.cdc.cells import Cells
from gatekeeper.cdc.debezium.outbox import as_json
from gatekeeper.cdc.debezium.stand_ins import Placeholder
from gatekeeper.cdc.framing import Headers
from gatekeeper.cdc.prefilter import Precheck
from gatekeeper.cdc.record import Row
from gatekeeper.inside.columns import judged_columns
from gatekeeper.inside.inspector import Inspection, Inspector
from gatekeeper.model.contents import MAX_OUTLINES, Inside
from gatekeeper.model.events import Observation
from gatekeeper.model.identity import TableName
from gatekeeper.model.outlines import ENTRY
from gatekeeper.model.verdicts import Verdict

_Text: TypeAlias = Callable[[object], str | bytes | None]
"""From a column's value as a record has it. None if that is no document."""

_AN_ID: Final = re.compile(r"\d{5}|[0-9a-fA-F]{8}-[0-9a-fA-F]{4}|.@|(?s:.{201})")
"""A type of event that is rather a row's value, and must not be published."""

_BY_DEFAULT: Final = Inside()
_JSON: Final = "io.debezium.data.Json"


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


class RowInspector:
    """For any number of tables and partitions. The arguments are those of `Inspector`."""

    def __init__(self, *, gates: bool, consumer: str | None = None) -> None:
        self._gates, self._consumer = gates, consumer
        self._tables: dict[TableName, _Table] = {}

    def inspect(
        self, row: Row, verdict: Verdict | None, inside: Inside | None
    ) -> Iterator[Inspection]:
        """Only those that have something to say. What a deleted row held is no news."""
        terms = inside or _BY_DEFAULT
        for column, name in judged_columns(row, inside).items() if row.op not in ("d", "t") else ():
            if inspector := self._inspector(row, name, verdict, terms):
                found = _inspections(row, column, inspector, _text_of(row, column, terms))
                yield from (each for each in found if each.sighting or each.obstacle)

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
    ) -> Precheck | None:
        """Passes the later rows of its signature of which `inspect` would have nothing to say.

        Drop it when there is another verdict. `cells` is `Reader.cells`, for this row.
        """
        columns, terms = judged_columns(row, inside), inside or _BY_DEFAULT
        readers = [
            (inspector, _text_of(row, column, terms))
            for column, name in columns.items()
            if (inspector := self._inspector(row, name, verdict, terms))
        ]
        if len(readers) < len(columns) or not (read := cells([*columns])):
            return None
        return _check(read, readers, self._tables[table_name(row)])

    def _inspector(
        self, row: Row, column: str, verdict: Verdict | None, inside: Inside
    ) -> Inspector | None:
        """None past the limit of outlines."""
        name = table_name(row)
        table = self._tables.get(name) or self._tables.setdefault(name, _Table())
        table.follow(verdict, inside)
        key = column, ENTRY if _AN_ID.search(row.event_type) else row.event_type
        if (inspector := table.inspectors.get(key)) is None:
            if len(table.inspectors) >= MAX_OUTLINES and key not in table.outlined:
                return None
            inspector = table.inspectors[key] = Inspector(
                name, *key, gates=self._gates, consumer=self._consumer
            )
            inspector.follow(verdict, inside)
        return inspector

    def progress(self) -> Iterator[Observation]:
        """So that a reader which is restarted often still comes to the end of learning."""
        for name, table in self._tables.items():
            told = filter(None, (inspector.progress() for inspector in table.inspectors.values()))
            if events := tuple(told):
                yield Observation(source=name.source, events=events)


def table_name(row: Row) -> TableName:
    return TableName(row.source, row.table, row.partial)


def _check(cells: Cells, readers: Sequence[tuple[Inspector, _Text]], table: _Table) -> Precheck:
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
                inspector, text = readers[at]
                if (missed := inspector.foresee(text(value))) is None:
                    return False
                if missed:
                    counts.append((inspector, missed))
        except Exception:  # Reading the record meets it again, and says what is wrong.
            return False
        # No column counts the row until all have passed it, or reading it would count it again.
        for inspector, missed in counts:
            inspector.pass_over(missed)
        return True

    return passes


def _inspections(row: Row, column: str, inspector: Inspector, text: _Text) -> Iterator[Inspection]:
    if row.updated_fields and column in row.documents:
        yield inspector.inspect_update(row.updated_fields, row.position)
        return
    for image in (row.image, *row.further_images):
        value = image.get(row.fields[column]["field"] if column in row.fields else column)
        yield inspector.inspect(row.unfolded or text(value), row.position)


def _text_of(row: Row, column: str, inside: Inside) -> _Text:
    schema = row.fields.get(column, {})
    if (schema.get("items") or {}).get("name") == _JSON:
        return _reading_array(inside.placeholder)
    return _reading(inside.placeholder, binary=schema.get("type") == "bytes")


@lru_cache
def _reading_array(placeholder: str) -> _Text:
    """PostgreSQL's `jsonb[]` comes as a list of texts, and is judged as one list of documents."""
    not_sent = Placeholder(placeholder)

    def text(value: object) -> str | None:
        if not isinstance(value, list) or value in not_sent:
            return None
        return f"[{','.join(element or 'null' for element in value)}]"

    return text


@lru_cache
def _reading(placeholder: str, *, binary: bool) -> _Text:
    """Maxwell sends a JSON column as JSON, the others as its text, and JSON has bytes in base64."""
    not_sent = Placeholder(placeholder).texts

    def text(value: object) -> str | bytes | None:
        if not isinstance(value, (str, bytes)):
            return None if value is None else as_json(value)
        if value in not_sent:
            return None
        if binary and isinstance(value, str):
            with suppress(ValueError):
                return b64decode(value)
        return value

    return text
