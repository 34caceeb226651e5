"""Which revision of each table the records say was published last."""

import json
from contextlib import suppress

from pydantic import ValidationError

from gatekeeper.decision.ledger.records import StateRecords
from gatekeeper.model.base import Value
from gatekeeper.model.tables import TableId


class Revision(Value):
    """The little of a verdict that is parsed to compare it with the state."""

    revision: int = 0
    forgotten: bool = False


class _Stored(Value):
    published: Revision = Revision()
    verdict: Revision = Revision()
    """The hold of a table that is suspended."""


def revisions(records: StateRecords) -> dict[TableId, int]:
    """0 for a table that has had no verdict yet, or whose state cannot be read."""
    found = {}
    for table, text in (*records.section("table").items(), *records.section("suspended").items()):
        stored = _Stored()
        with suppress(ValidationError):
            stored = _Stored.model_validate_json(text)
        found[TableId(table)] = max(stored.published.revision, stored.verdict.revision)
    return found


def mark_unpublished(records: StateRecords, table: TableId) -> None:
    """Its next step then publishes its verdict, under the same revision if nothing has changed."""
    states = records.section("table")
    with suppress(KeyError, TypeError, ValueError):  # One that cannot be read is suspended.
        state = json.loads(states[table])
        state["published"]["digest"] = ""
        states[table] = json.dumps(state, separators=(",", ":"), ensure_ascii=False)
