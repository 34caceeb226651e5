"""Tells which table a subject describes, so that the table's terms can apply to it."""

import re
from collections.abc import Callable, Iterable

from gatekeeper.config.sections import Config
from gatekeeper.model.tables import TableId, table_id
from gatekeeper.registry.contexts import without_context

_RECORD_NAME = re.compile(r"(?:.+-)?(?P<topic>[^-]+)\.(?:Envelope|Value|(?P<key>Key))")
_TOPIC_NAME = re.compile(r"(?P<topic>.+)-(?:value|(?P<key>key))")


class SubjectTables:
    def __init__(self, config: Config, known: Callable[[], Iterable[TableId]]) -> None:
        self._config = config
        self._known = known
        self._own = re.compile(rf"{re.escape(config.namespace)}\.(?P<table>.+?)(?:\.g[0-9]+)?")

    def table(self, subject: str) -> tuple[TableId, bool]:
        """The table, and whether the subject holds its rows, as against their keys.

        A subject that follows none of the usual naming strategies is a table of its own name.
        """
        name = without_context(subject)
        tables = self._config.front.subjects
        if listed := tables.get(subject) or tables.get(name):
            return listed, not name.endswith("-key")
        if found := _TOPIC_NAME.fullmatch(name) or _RECORD_NAME.fullmatch(name):
            return self._of_topic(found["topic"]), not found["key"]
        own = self._own.fullmatch(name)
        return TableId(own["table"] if own else name), True

    def _of_topic(self, topic: str) -> TableId:
        """A PostgreSQL topic is `source.schema.table`, which leaves out the database."""
        source, *middle_and_table = topic.rsplit(".", 2)
        if len(middle_and_table) < 2:
            return TableId(topic)
        middle, table = middle_and_table
        settings = self._config.sources.get(source)
        if settings and settings.database and settings.database != middle:
            return table_id(source, settings.database, middle, table)
        longer = re.compile(rf"{re.escape(source)}(\.[^.]+)?{re.escape(f'.{middle}.{table}')}")
        known = set(filter(longer.fullmatch, self._known()))
        return known.pop() if len(known) == 1 else TableId(topic)
