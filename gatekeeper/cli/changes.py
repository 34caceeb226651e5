"""`gatekeeper changes`: what holds tables, once for each change."""

from datetime import UTC

import typer

from gatekeeper.cli.options import ConfigFile, Json, opened_verdicts, tell_of_losses
from gatekeeper.cli.output import (
    emit_json,
    show_findings,
    show_tables,
    styled,
    suggest,
    warn_of_silence,
)
from gatekeeper.model.changes import Change
from gatekeeper.model.changes import changes as grouped
from gatekeeper.operations.remedies import counted, ways_to_settle


def changes(json: Json = False, config_file: ConfigFile = None) -> None:
    """Show the open changes, each with its tables. Exits 1 if any pauses a consumer."""
    from gatekeeper.verdicts.store import every_verdict

    with opened_verdicts(config_file) as store:
        tell_of_losses(config_file)
        silence = store.silence()
        verdicts = list(every_verdict(store))
    found = grouped(verdicts)
    if json:
        emit_json({"changes": found})
    else:
        for change in found:
            show_change(change, most=None)
        typer.echo(counted(len(found), "open change"))
        if blocked := sum(bool(verdict.blocked) for verdict in verdicts):
            rows = f"earlier rows of {counted(blocked, 'table')} are blocked"
            typer.echo(f"note: {rows}, and may stop a consumer; see gatekeeper status", err=True)
    warn_of_silence(silence)
    raise typer.Exit(1 if any(change.pauses for change in found) else 0)


def show_change(change: Change, most: int | None) -> None:
    """It lists `most` of the tables, or all."""
    facts = [counted(len(change.tables), "table")]
    if change.since:
        facts.append(f"since {change.since.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z")
    heading = styled("change", "red" if change.pauses else "yellow", bold=True)
    typer.echo(f"{heading} {styled(change.id, bold=True)}  {styled(', '.join(facts), dim=True)}")
    show_findings(change.findings)
    paused = [*change.consumers, *(["unlisted consumers"] if change.unlisted else [])]
    typer.echo(f"  {'pauses':8} {styled(', '.join(paused) or 'nobody')}")
    if change.owners:
        typer.echo(f"  {'owners':8} {styled(', '.join(change.owners))}")
    show_tables("tables", change.tables, most)
    suggest(ways_to_settle(change))
