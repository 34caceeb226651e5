"""The tables that are gone for good, and the little that stays of one once it is erased."""

import json
from datetime import datetime
from typing import Literal

from gatekeeper.decision.forgetting import LASTING
from gatekeeper.decision.ledger.digests import Digests
from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.decision.state import Published, TableState
from gatekeeper.model.base import Value
from gatekeeper.model.tables import TableId


class _Since(Value):
    version: Literal[1] = 1
    since: datetime


class Finished:
    def __init__(self, records: StateRecords) -> None:
        self._since = records.section("finished")
        self._erased = Digests(records.section("erased"))

    def note(self, table: TableId, now: datetime | None) -> None:
        """The first time stands. With None, the table is not gone, or no longer."""
        if now is None:
            self._since.pop(table, None)
        elif table not in self._since:
            self._since[table] = _Since(since=now).model_dump_json()

    def since(self, before: datetime) -> list[TableId]:
        times = ((table, _Since.model_validate_json(t).since) for table, t in self._since.items())
        return [TableId(table) for table, since in times if since <= before]

    def erase(self, state: TableState) -> None:
        """Should it return, its revisions go on, or its history would have two of each."""
        last = state.published or Published()
        lasting = state.but(published=Published(revision=last.revision, at=last.at))
        text = lasting.model_dump_json(include=set(LASTING), exclude_defaults=True)
        self._erased.update({state.table: text})

    def remains(self, table: TableId, source: str) -> TableState | None:
        """As a forgotten table with no eras, if it was ever erased."""
        if (text := self._erased.get(table)) is None:
            return None
        return TableState(table=table, source=source, forgotten=True, **json.loads(text))
