"""What a change is found to do, and the names of the checks that find it."""

from enum import StrEnum

from gatekeeper.model.base import Value
from gatekeeper.model.tables import Spelled


class Severity(Spelled):
    BREAKING = "breaking"
    NOTICE = "notice"
    OFF = "off"
    """Only a setting: a rule that is off gives no finding."""


class Rule(StrEnum):
    COLUMN_DROPPED = "column-dropped"
    COLUMN_RENAMED = "column-renamed"
    TYPE_NARROWED = "type-narrowed"
    TYPE_CHANGED = "type-changed"
    DECIMAL_RESCALED = "decimal-rescaled"
    TIME_UNIT_CHANGED = "time-unit-changed"
    TIME_ZONE_CHANGED = "time-zone-changed"
    ENUM_MEMBER_REMOVED = "enum-member-removed"
    ENUM_REORDERED = "enum-reordered"
    KEY_CHANGED = "key-changed"
    TABLE_DROPPED = "table-dropped"
    SHAPE_UNKNOWN = "shape-unknown"
    REGISTRY_UNAVAILABLE = "registry-unavailable"
    LEVEL = "level"
    CONTRACT = "contract"
    MANUAL_PAUSE = "manual-pause"

    COLUMN_ADDED = "column-added"
    TYPE_WIDENED = "type-widened"
    NULLABILITY_CHANGED = "nullability-changed"
    DEFAULT_CHANGED = "default-changed"
    COLUMN_MOVED = "column-moved"
    ENUM_MEMBER_ADDED = "enum-member-added"
    NATIVE_TYPE_CHANGED = "native-type-changed"
    ROWS_REMOVED = "rows-removed"


class Finding(Value):
    rule: Rule
    severity: Severity
    column: str | None = None
    """A path such as `total`, `address.zip` or `lines[].sku`; the old name of a renamed column."""
    message: str
    """What happened and the harm. Any value in it is made up."""
    hint: str | None = None
    """What to do about it."""
    consumer: str | None = None
    """Whose contract is broken, on a `contract` finding."""

    @property
    def breaking(self) -> bool:
        return self.severity is Severity.BREAKING

    def concerns(self, column: str) -> bool:
        """Whether this is about the top-level column, or about something inside it."""
        path = self.column or ""
        return path == column or path.startswith((f"{column}.", f"{column}["))
