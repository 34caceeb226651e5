"""A table with a JSON column, whose rows go past a scanner and then past gated readers."""

import json
from datetime import UTC, datetime

from gatekeeper.config.rulebook import rulebook
from gatekeeper.config.sections import Config
from gatekeeper.inside.rows import RowInspector
from gatekeeper.model.events import Command, Observation
from gatekeeper.model.verdicts import Verdict
from tests.cdc.records import ID, json_row, read
from tests.decision.story import TABLE, Story

ATTRS = {"field": "attrs", "type": "string", "optional": True}
NULL = object()


def _text(document):
    return document.decode() if isinstance(document, bytes) else json.dumps(document)


def _tables(settings):
    return {TABLE: {"inside": ["attrs"], "learning_rows": 10} | (settings or {})}


def at(ms):
    return datetime.fromtimestamp(ms / 1000, UTC)


class Stream:
    """A row's offset is also its time in milliseconds."""

    def __init__(self, settings=None, column=ATTRS, **config):
        self.rows, self._parsed, self._column = [], (None, None), column
        self.story = Story()
        self.configure(settings, **config)

    def configure(self, settings=None, **config):
        self.configure_scanner(settings)
        self.configure_decider(settings, **config)
        self.restart_scanner()

    def configure_scanner(self, settings=None):
        self._inside = rulebook(Config(tables=_tables(settings))).inside(TABLE)

    def configure_decider(self, settings=None, **config):
        self.story.restart(**config | {"tables": _tables(settings)})

    def restart_scanner(self):
        self._scanner = RowInspector(gates=False)

    @property
    def verdict(self):
        """As a reader has it, after the way through Kafka."""
        if (record := self.story.verdict) is not self._parsed[0]:
            self._parsed = record, Verdict.model_validate_json(record.text)
        return self._parsed[1]

    @property
    def findings(self):
        return [(f.rule, f.column, f.consumer) for f in self.verdict.findings if f.breaking]

    @property
    def notices(self):
        return [(f.rule, f.column) for f in self.verdict.findings if not f.breaking]

    def write(self, *documents, scanned=True):
        """A `bytes` goes as the column's text, `NULL` as SQL's, and anything else as JSON."""
        for document in documents:
            offset = len(self.rows)
            values = {self._column["field"]: self._cell(document)}
            record = json_row([ID, self._column], "t", offset + 1, values=values)
            self.rows.append(row := read(record, topic=TABLE, offset=offset, timestamp_ms=offset))
            if not offset:
                self._decide(row.observation())
            if scanned:
                self._decide(*self._scanner.news(row, self.verdict, self._inside))
        self._decide(*self._scanner.progress())
        return self

    def stop_of(self, consumer=None, start=0):
        """The offset at which a new gated reader stops, or None if it is given every row."""
        inspector = RowInspector(gates=True, consumer=consumer)

        def inspected(row):
            found = list(inspector.inspect(row, self.verdict, self.verdict.inside))
            for seen in filter(None, (each.sighting for each in found)):
                self._decide(Observation(source="shop", events=(seen,)))
            return [each for each in found if each.obstacle]

        for offset, row in enumerate(self.rows[start:], start):
            if inspected(row) and (still := inspected(row)):
                assert not any(each.judging for each in still), "one answer must settle a row"
                return offset
        return None

    def command(self, kind, **more):
        command = Command(kind=kind, table=TABLE, actor="ops", reason="why", **more)
        self._decide(Observation(source="shop", events=(command,)))
        assert self.story.refusal is None
        return self

    def admit(self, **more):
        fingerprint = self.verdict.contents[0].fingerprint
        return self.command("accept", only="earlier", fingerprint=fingerprint, **more)

    def _cell(self, document):
        if document is NULL:
            return None
        return [*map(_text, document)] if self._column["type"] == "array" else _text(document)

    def _decide(self, *observations):
        for sent in observations:
            arrived = Observation.model_validate_json(sent.model_dump_json())
            self.story.note(self.story.ledger.decide(arrived, at(len(self.rows) - 1)))
