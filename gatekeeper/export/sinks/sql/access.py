"""Finds a missing grant before a run would, and a target that is the source."""

from contextlib import closing, suppress
from secrets import token_hex

from gatekeeper.config.exports import Write
from gatekeeper.databases.alterations import Alterations
from gatekeeper.databases.session import NoSuchTable, Table
from gatekeeper.databases.sql import SqlSession
from gatekeeper.databases.writer import Writer
from gatekeeper.databases.writers import family
from gatekeeper.export.definition import Definition
from gatekeeper.export.sinks.sql.ledger import Ledger
from gatekeeper.export.sinks.sql.staging import Form, Staging
from gatekeeper.export.source import Source
from gatekeeper.model.errors import InputError

_STATEMENTS = {
    "INSERT": "INSERT INTO {table} ({column}) SELECT {column} FROM {table} WHERE FALSE",
    "UPDATE": "UPDATE {table} SET {column} = {column} WHERE FALSE",
    "DELETE": "DELETE FROM {table} WHERE FALSE",
}


def require_grants(export: Definition, writer: Writer, table: Table) -> None:
    """EXPLAIN asks for a statement's grants, and fires no trigger."""
    ledger = Ledger(writer, table)
    if target := writer.look(table):
        columns = [name for name in target.described.shape.by_name if name not in target.generated]
        verbs = ["INSERT"] if export.write is Write.APPEND else list(_STATEMENTS)
        for column in columns[:1]:
            _explain(writer, table, column, verbs)
    if ledger.exists():
        _explain(writer, ledger.own, "body", list(_STATEMENTS))
    staging, form = Staging(table), Form({(column := f"c{token_hex(8)}"): "integer"})
    probe = staging.table(form)
    # MySQL checks a grant before it looks for the database, and rolls back no CREATE.
    with writer.trial(), suppress(NoSuchTable):
        if writer.alters_in_transaction:
            for statement in Alterations(writer, table).creating_namespace():
                writer.rows(statement)
        writer.rows(writer.creating_staging(probe, form.types, [[column]], lasting=False))
        try:
            _explain(writer, probe, column, list(_STATEMENTS))
        finally:
            writer.rows(f"DROP TABLE {writer.source(probe)}")


def require_another_table(export: Definition, writer: Writer, table: Table) -> None:
    """Two URLs may differ in every part, and lead to one database. So the servers are asked."""
    url = export.settings.url.get_secret_value() if export.settings.url else ""
    if family(url) != family(export.settings.to) or not writer.has(table):
        return
    writer.acquire(lock := token_hex(8), 0)

    def reads_it() -> bool:
        with source.locked() as (session, relation, _):
            assert isinstance(session, SqlSession)
            return writer.is_read_by(session, relation, table, lock)

    same = False
    # A source that is gone or unreadable is for the run to report.
    with closing(Source(export)) as source, suppress(InputError):
        same = source.reconnecting(reads_it)
    if same:
        raise InputError(f"{export.name} reads {export.place} itself; name another with `into`")


def _explain(writer: Writer, table: Table, column: str, verbs: list[str]) -> None:
    for verb in verbs:
        sql = _STATEMENTS[verb].format(table=writer.source(table), column=writer.quote(column))
        try:
            writer.rows(f"EXPLAIN {sql}")
        except InputError as error:
            raise InputError(f"{error}; it needs SELECT and {verb} there") from None
