"""What a change is found to do."""

from typing import Annotated

from gatekeeper.model.base import ABSENT_IF_EMPTY, Open, Value
from gatekeeper.model.rules import Rule, Severity

__all__ = ["Finding", "Rule", "Severity"]


class Finding(Value):
    rule: Open[Rule]
    severity: Open[Severity]
    column: str | None = None
    """A path such as `total`, `address.zip` or `lines[].sku`; the old name of a renamed column."""
    message: str
    """What happened and the harm. Any value in it is made up."""
    hint: str | None = None
    """What to do about it."""
    consumer: str | None = None
    """Whose contract is broken, on a `contract` finding."""
    to: Annotated[str | None, ABSENT_IF_EMPTY] = None
    """The new type, name or key, where the rule is about one."""
    owner: Annotated[str | None, ABSENT_IF_EMPTY] = None
    """Of that consumer, or else of the table."""
    inside: Annotated[bool, ABSENT_IF_EMPTY] = False
    """It is about what a column's documents hold, and not about the table's shape."""

    @property
    def breaking(self) -> bool:
        return self.severity is Severity.BREAKING

    def concerns(self, column: str) -> bool:
        """Whether this is about the top-level column, or about something inside it."""
        path = self.column or ""
        return path == column or path.startswith((f"{column}.", f"{column}["))
