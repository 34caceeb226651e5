"""The `front` section."""

from gatekeeper.model.base import Section
from gatekeeper.model.tables import TableId


class FrontSettings(Section):
    enforce: tuple[str, ...] = ()
    """Patterns for the subjects whose registration the rules and contracts may refuse.

    Empty by default, because one refusal stops a whole connector with all its tables.
    """
    subjects: dict[str, TableId] = {}
    """The table of each subject whose name does not tell it."""
