"""Looks inside the documents of the rows that the scanner reads."""

from collections.abc import Iterator
from functools import lru_cache

from gatekeeper.cdc.record import Row
from gatekeeper.config.sections import Config
from gatekeeper.inside.rows import RowInspector, judged_columns
from gatekeeper.model.contents import Inside
from gatekeeper.model.events import Observation
from gatekeeper.model.identity import TableName
from gatekeeper.model.verdicts import Verdict
from gatekeeper.policy.rulebook import Rulebook
from gatekeeper.verdicts.kafka import KafkaVerdicts

_TABLES_KEPT = 100_000


class ContentsScan:
    """It follows the verdicts, since after a restart only they know which fields were always there.

    They are not read until some column is named, or some row is a document.
    """

    def __init__(self, config: Config, terms: Rulebook) -> None:
        self._config = config
        self._store: KafkaVerdicts | None = None
        self._rows = RowInspector(gates=False)
        self.take_up(terms)

    def take_up(self, terms: Rulebook) -> None:
        self._names_any = any(override.inside for override in terms.overrides)
        self._inside = lru_cache(_TABLES_KEPT)(terms.inside)

    def concerns(self, row: Row) -> bool:
        """Whether rows with its schema must be read. This and `news` raise `Unavailable`."""
        if not (self._names_any or row.documents):
            return False
        return bool(judged_columns(row, self._terms_of(row)[1]))

    def news(self, row: Row) -> list[Observation]:
        return self._rows.news(row, *self._terms_of(row))

    def progress(self) -> Iterator[Observation]:
        return self._rows.progress()

    def close(self) -> None:
        if self._store:
            self._store.close()

    def _terms_of(self, row: Row) -> tuple[Verdict | None, Inside | None]:
        store = self._store = self._store or KafkaVerdicts(self._config)
        owner, *others = store.owners(TableName(row.source, row.table, row.partial), row.position)
        table = row.table if others else owner
        return store.verdict(table), self._inside(table)
