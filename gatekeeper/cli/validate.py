"""`validate`."""

import logging
from typing import Annotated

import typer

from gatekeeper.cli.options import ConfigFile, Json


def validate(
    connect: Annotated[
        bool, typer.Option("--connect", help="Also probe every connection, contract and target.")
    ] = False,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Check the config, and report every problem together."""
    from gatekeeper.cli.logs import configure_logs
    from gatekeeper.cli.output import emit_json, show_findings, styled
    from gatekeeper.config.loading import load_config
    from gatekeeper.operations.validation import check_approvals, check_config, check_connections

    configure_logs(logging.WARNING)
    settings = load_config(config)
    checks = check_config(settings)
    checks += check_connections(settings) if connect else check_approvals(settings)
    status = max(check.status for check in checks)
    if json:
        findings = [finding for check in checks for finding in check.findings]
        emit_json({"ok": not status, "checks": checks, "findings": findings})
        raise typer.Exit(status)
    for check in checks:
        mark = styled("failed", "red") if check.status else styled("ok    ", "green")
        note = f" {styled(check.note)}" if check.note else ""
        typer.echo(f"{mark} {styled(check.subject, bold=True)}{note}")
        show_findings(check.findings, indent=" " * 7)
        for use in check.approvals:
            typer.echo(styled(f"{'':7}{use}", None if use.state == "open" else "yellow"))
        for column in check.columns or ():
            required = " not null" * (column.nullable is False)
            typer.echo(styled(f"{'':7}{column.name} {column.type or '?'}{required}", dim=True))
    raise typer.Exit(status)
