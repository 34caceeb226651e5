"""Tells which tables in a routed topic are shards of one.

A topic may also carry tables that have nothing to do with each other, as Maxwell's does. So two are
kin only if their names differ by no more than digits, or if their columns have the same names.
"""

import hashlib
import re
from collections.abc import Iterable

from gatekeeper.model.events import Sighting
from gatekeeper.model.excerpts import omits
from gatekeeper.model.tables import TableId, usual_topics

MAX_COMPARED = 16
"""Shards that a newcomer is compared with, so that a snapshot of thousands stays linear."""


def kinship(row: Sighting, *, partial_rows: bool = False) -> tuple[str, ...]:
    """Keys, of which its kin share at least one. None unless it is a row that a router moved."""
    topic = row.position.topic
    if not (row.route.knows.rows and topic) or row.partition or topic in usual_topics(row.table):
        return ()
    likenesses = [[stem(row.table)], ["", *sorted(row.shape.by_name)]]
    if omits(row.excerpt, partial_rows):  # Strangers may share `id` and `updated_at`.
        likenesses.pop()
    texts = ("\0".join((topic, *likeness)) for likeness in likenesses)
    return tuple(hashlib.sha256(text.encode()).hexdigest()[:12] for text in texts)


def stem(table: TableId) -> str:
    return re.sub(r"[\W_]*\d+", "", table.rpartition(".")[2])


def some_of(kin: Iterable[TableId]) -> list[TableId]:
    """The oldest, and the latest."""
    tables, half = list(dict.fromkeys(kin)), MAX_COMPARED // 2
    return tables[:half] + tables[half:][-half:]
