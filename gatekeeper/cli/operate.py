"""`gatekeeper accept`, `admit`, `pause`, `resume` and `forget`: the operator's commands."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options import ConfigFile, Json, Table, opened_verdicts
from gatekeeper.cli.output import MOST_LISTED, emit_json, show_tables, show_verdict, styled
from gatekeeper.model.changes import changes
from gatekeeper.model.errors import InputError, Refused
from gatekeeper.model.tables import TableId
from gatekeeper.model.verdicts import ANYONE
from gatekeeper.operations.remedies import counted

if TYPE_CHECKING:
    from gatekeeper.operations.commanding import Request

TIMEOUT = 20
"""Seconds to wait for a decider's answer."""

MAX_REASON = 2000
"""Characters of a reason that is kept with each of many tables."""

Reason = Annotated[str, typer.Option(help="Why. It is kept in the table's history.")]
Actor = Annotated[
    str | None,
    typer.Option(envvar="GATEKEEPER_ACTOR", help="Who, for the history. By default your login."),
]
Revision = Annotated[
    int | None,
    typer.Option(metavar="N", help="The revision that you saw. Refused at any other."),
]


def accept(
    reason: Reason,
    table: Annotated[
        str | None, typer.Argument(help="A table's id, or else give --change.")
    ] = None,
    change: Annotated[
        str | None,
        typer.Option(metavar="ID", help="A change, as `changes` lists it: all of its tables."),
    ] = None,
    fingerprint: Annotated[
        str | None,
        typer.Option(help="The shape that you saw. A blocked shape's admits its rows instead."),
    ] = None,
    revision: Revision = None,
    actor: Actor = None,
    json: Json = False,
    config_file: ConfigFile = None,
) -> None:
    """Make the held shape the baseline: of one table, or of all the tables of a change."""
    if table is not None and change is None:
        _command("accept", table, reason, revision, actor, json, config_file, fingerprint)
    elif table is not None or not change:
        raise InputError("name either a table or --change ID; gatekeeper changes lists the ids")
    elif fingerprint is not None or revision is not None:
        raise InputError("--fingerprint and --revision are of one table; a change has its id")
    else:
        _accept_change(change, reason, actor, json, config_file)


def admit(
    table: Table,
    fingerprint: Annotated[
        str, typer.Option(help="The blocked shape, or the new kinds, as status lists them.")
    ],
    reason: Reason,
    consumer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For this consumer alone, in spite of its contract."),
    ] = None,
    revision: Revision = None,
    actor: Actor = None,
    json: Json = False,
    config_file: ConfigFile = None,
) -> None:
    """Let through the rows of an earlier shape, or with a new kind. The baseline stays."""
    _command("admit", table, reason, revision, actor, json, config_file, fingerprint, consumer)


def pause(
    table: Table,
    reason: Reason,
    revision: Revision = None,
    actor: Actor = None,
    json: Json = False,
    config_file: ConfigFile = None,
) -> None:
    """Pause every consumer of a table, until it is resumed."""
    _command("pause", table, reason, revision, actor, json, config_file)


def resume(
    table: Table,
    reason: Annotated[str | None, typer.Option(help="Why, for the table's history.")] = None,
    revision: Revision = None,
    actor: Actor = None,
    json: Json = False,
    config_file: ConfigFile = None,
) -> None:
    """Lift a manual pause. It ends no hold."""
    _command("resume", table, reason, revision, actor, json, config_file)


def forget(
    pattern: Annotated[str, typer.Argument(help="A table's id, or a pattern such as 'shop.*'.")],
    reason: Reason,
    actor: Actor = None,
    json: Json = False,
    config_file: ConfigFile = None,
) -> None:
    """Retire tables. Their history stays, and one that is seen again comes back."""
    from gatekeeper.operations import sweeping

    _require_reason(reason, MAX_REASON)
    with opened_verdicts(config_file) as store:
        actor = _named(actor, config_file)
        receipt = sweeping.forget(store, pattern, actor=actor, reason=reason, timeout=TIMEOUT)
    if json:
        emit_json(receipt)
    else:
        typer.echo(f"forgot {counted(len(receipt.forgotten), 'table')}; the history stays")
        show_tables("tables", receipt.forgotten, MOST_LISTED)
    _report_refusals(receipt.refused)


def _accept_change(
    name: str, reason: str, actor: str | None, json: bool, config_file: Path | None
) -> None:
    from gatekeeper.operations.sweeping import accept_change, open_change
    from gatekeeper.verdicts.store import every_verdict

    _require_reason(reason, MAX_REASON)
    with opened_verdicts(config_file) as store:
        change = open_change(changes(every_verdict(store)), name)
        actor = _named(actor, config_file)
        receipt = accept_change(store, change, actor=actor, reason=reason, timeout=TIMEOUT)
    if json:
        emit_json(receipt)
    else:
        typer.echo(f"accepted the change {change.id} on {counted(len(receipt.accepted), 'table')}")
        show_tables("tables", receipt.accepted, MOST_LISTED)
        for consumer, tables in receipt.still_paused.items():
            who = "unlisted consumers stay" if consumer == ANYONE else f"{consumer} stays"
            typer.echo(styled(f"{who} paused on {counted(len(tables), 'table')}", "red"))
        if receipt.still_paused:
            typer.echo(
                "An accept ends no manual pause and overrides no contract: see status --held"
            )
    _report_refusals(receipt.refused)


def _named(actor: str | None, config_file: Path | None) -> str:
    """The worker's key proves no name. A token does, and the decider puts that one in its place."""
    from gatekeeper.config.loading import load_config

    name = actor or getpass.getuser()
    return f"{name} (claimed)" if load_config(config_file).signing.key else name


def _report_refusals(refused: dict[TableId, str]) -> None:
    for table, why in refused.items():
        typer.echo(styled(f"refused: {table}: {why}"), err=True)
    if refused:
        raise typer.Exit(Refused.exit_status)


def _require_reason(reason: str, longest: int | None = None) -> None:
    if not reason.strip():
        raise InputError("--reason is empty; say why, for whoever reads the history")
    if longest and len(reason) > longest:
        raise InputError(f"--reason is longer than {longest:,} characters")


def _command(
    request: "Request",
    table: str,
    reason: str | None,
    revision: int | None,
    actor: str | None,
    json: bool,
    config_file: Path | None,
    fingerprint: str | None = None,
    consumer: str | None = None,
) -> None:
    from gatekeeper.operations.commanding import carry_out

    if reason is not None:
        _require_reason(reason)
    if consumer == "":  # As an unset variable gives. It must not come to mean everyone.
        raise InputError("--consumer is empty")
    with opened_verdicts(config_file) as store:
        receipt = carry_out(
            store,
            request,
            table,
            actor=_named(actor, config_file),
            reason=reason,
            fingerprint=fingerprint or None,
            revision=revision,
            consumer=consumer,
            timeout=TIMEOUT,
        )
    (emit_json if json else show_verdict)(receipt)
    if (in_vain := receipt.outcome == "unchanged") or not json:
        typer.echo(styled(receipt.note), err=in_vain)
