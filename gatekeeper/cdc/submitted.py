"""The records that a pipeline with no connector publishes to the DDL topic."""

from gatekeeper.cdc.record import Document, Origin, holding
from gatekeeper.cdc.statements import script_id, tables_named, without_rows
from gatekeeper.model.base import Value
from gatekeeper.model.events import Observation, Script
from gatekeeper.model.positions import SUBMITTED
from gatekeeper.model.tables import Dialect, TableId


class SubmittedDdl(Value):
    """A record of the DDL topic."""

    source: str
    """Names the database server, and starts the ids of its tables."""
    dialect: Dialect
    database: str | None = None
    """For the names in `ddl` that lack one."""
    ddl: str
    """One statement or a whole script."""
    id: str | int | None = None
    """A source's records with the same id are applied once."""


def script(document: Document, origin: Origin) -> Observation | None:
    position = origin.position().but(log=SUBMITTED)
    try:
        sent = SubmittedDdl.model_validate(document)
    except ValueError:
        with holding(str(document.get("source")), _probable_tables(document), position):
            raise
    if (ddl := without_rows(sent.ddl, sent.dialect)) is None:
        return None
    delivery = position.text, origin.timestamp_ms, ddl
    event = Script(
        id=script_id(*delivery) if sent.id in (None, "") else str(sent.id),
        unnamed=sent.id in (None, "") and origin.timestamp_ms is not None,
        dialect=sent.dialect,
        database=sent.database,
        ddl=ddl,
        position=position,
    )
    return Observation(source=sent.source, events=(event,))


def _probable_tables(document: Document) -> list[TableId]:
    """Of a record whose dialect is missing or unknown."""
    match document:
        case {"source": str(source), "ddl": str(ddl)}:
            database = document.get("database")
            return tables_named(ddl, Dialect.MYSQL, source, database and str(database))
    return []
