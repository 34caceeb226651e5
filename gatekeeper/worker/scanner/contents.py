"""Looks inside the documents of the rows that the scanner reads."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from gatekeeper.cdc.cells import Cells
from gatekeeper.cdc.prefilter import Precheck
from gatekeeper.cdc.record import Row
from gatekeeper.config.sections import Config
from gatekeeper.inside.columns import judged_columns
from gatekeeper.inside.rows import RowInspector, table_name
from gatekeeper.model.contents import Inside
from gatekeeper.model.events import Observation
from gatekeeper.model.identity import TableName
from gatekeeper.model.positions import Position
from gatekeeper.model.tables import TableId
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
        self._unconcerned: dict[TableName, Inside | None] = {}
        """The terms under which these tables' rows were found to have no documents."""
        self._reviewed = self.generation()

    def generation(self) -> int:
        """A check lasts until this changes."""
        return self._store.generation() if self._store else 0

    def concerns(self, row: Row) -> bool:
        """Whether rows with its schema must be read. This and `news` raise `Unavailable`."""
        if not (self._names_any or row.documents):
            return False
        if not (concerned := bool(judged_columns(row, inside := self._terms_of(row)[1]))):
            self._unconcerned[table_name(row)] = inside
        return concerned

    def misjudged(self) -> bool:
        """Whether a table that did not concern it has since come under other terms.

        `products_2026` is not named, and its rows pass unread. Then a verdict shows it to be a
        partition of `products`, which is.
        """
        if self._reviewed == (generation := self.generation()):
            return False
        self._reviewed = generation
        tables = self._unconcerned.items()
        return any(self._inside(self._owner(name, None)) != inside for name, inside in tables)

    def check(self, row: Row, cells: Callable[[Sequence[str]], Cells | None]) -> Precheck | None:
        """For the later rows of its signature. None if they must be read."""
        # A row from before its table left a parent does not speak for the rows after that.
        if self._owner(table_name(row), row.position) != self._owner(table_name(row), None):
            return None
        return self._rows.check(row, *self._terms_of(row), cells)

    def news(self, row: Row) -> list[Observation]:
        return self._rows.news(row, *self._terms_of(row))

    def progress(self) -> Iterator[Observation]:
        return self._rows.progress()

    def close(self) -> None:
        if self._store:
            self._store.close()

    def _terms_of(self, row: Row) -> tuple[Verdict | None, Inside | None]:
        table = self._owner(table_name(row), row.position)
        return self._verdicts().verdict(table), self._inside(table)

    def _owner(self, name: TableName, at: Position | None) -> TableId:
        owner, *others = self._verdicts().owners(name, at)
        return name.id if others else owner

    def _verdicts(self) -> KafkaVerdicts:
        self._store = self._store or KafkaVerdicts(self._config)
        return self._store
