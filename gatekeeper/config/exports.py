"""The `exports` section."""

from gatekeeper.model.base import Section
from gatekeeper.model.tables import TableId
from gatekeeper.model.terms import OnDrift


class ExportSettings(Section):
    table: TableId | None = None
    cursor: str | None = None
    on_drift: OnDrift | None = None
