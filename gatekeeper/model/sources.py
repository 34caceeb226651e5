"""What the config tells us of a source, where its records do not say."""

from gatekeeper.model.base import Section


class SourceSettings(Section):
    database: str | None = None
    """Completes table ids where records lack the database, as flattened PostgreSQL rows do."""
    topics: tuple[str, ...] = ()
    """Topics, or `^` patterns, whose records name no source (Maxwell, Canal) and are this one's."""
