"""`watermark`."""

import getpass
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.export.ending import reported
from gatekeeper.cli.export.options import Name, OneTable, start
from gatekeeper.cli.operate import MAX_REASON, Actor
from gatekeeper.cli.options import ConfigFile, Json
from gatekeeper.cli.output import styled
from gatekeeper.model.errors import GatekeeperError, InputError

if TYPE_CHECKING:
    from gatekeeper.config.sections import Config
    from gatekeeper.export.definition import Definition
    from gatekeeper.export.manifest import Manifest


def watermark(
    name: Name,
    table: OneTable = None,
    value: Annotated[
        str | None,
        typer.Option("--set", metavar="VALUE", help="The next run reads the rows past this."),
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why. It is kept with the export.")] = None,
    actor: Actor = None,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Show how far an incremental export has read, or move that."""
    with reported(json, export=name) as report:
        if (value is None) != (not (reason or "").strip()):
            raise InputError("--set and --reason go together")
        if len(reason or "") > MAX_REASON:
            raise InputError(f"--reason has over {MAX_REASON} characters")
        settings = start(config)
        from gatekeeper.cli.export.display import Display
        from gatekeeper.export.family import manifest_of
        from gatekeeper.export.progress import Warned
        from gatekeeper.operations.exports.tables import database_of, named
        from gatekeeper.operations.exports.watermark import move

        export = named(settings, name, table)
        if not export.settings.incremental:
            raise InputError(f"{name} has no `cursor` or `topic`, and so no watermark")
        if export.settings.by_pattern and not table:
            if value is not None:
                raise InputError(f"each table of {name} has its own watermark; give --table")
            report |= _of_tables(settings, export, json=json)
            return
        if export.settings.by_pattern:
            with database_of(settings, export, table) as database:
                export = database.member(*database.family.members).export
        with Display(export, report, waits=False) as display:
            if value is None:
                manifest = manifest_of(export)
            else:
                tell = partial(display.show, export)
                manifest = move(
                    settings,
                    export,
                    value,
                    reason=reason or "",
                    actor=actor or getpass.getuser(),
                    warn=lambda message: tell(Warned(message)),
                )
        report |= _told(export, manifest, json=json)


def _of_tables(config: "Config", pattern: "Definition", *, json: bool) -> dict[str, object]:
    from gatekeeper.export.family import manifest_of
    from gatekeeper.operations.exports.tables import database_of

    entries: list[dict[str, object]] = []
    status = 0
    with database_of(config, pattern) as database:
        for export, found in database.each(lambda member: manifest_of(member.export)):
            if isinstance(found, GatekeeperError):
                typer.echo(styled(f"error: {export.table}: {found}"), err=True)
                entries.append({"table": export.table, "reason": str(found)})
                status = max(status, found.exit_status)
            else:
                entries.append(_told(export, found, json=json))
    return {"status": status, "table": pattern.table, "tables": entries}


def _told(export: "Definition", manifest: "Manifest | None", *, json: bool) -> dict[str, object]:
    from gatekeeper.operations.exports.watermark import position

    at, moves = position(manifest), manifest.moves if manifest else ()
    mark = manifest.watermark if manifest else None
    cursor = mark.columns[0].name if mark else export.settings.cursor
    if not json:
        where = "no watermark" if at is None else f"{cursor or 'offsets'} at {at}"
        typer.echo(f"{styled(export.table, bold=True)}: {styled(where)}")
        for each in moves:
            what = f"moved from {each.was or 'none'} to {each.to} by {each.actor}: {each.reason!r}"
            typer.echo(styled(f"  {each.at:%Y-%m-%d %H:%M:%S}Z {what}"))
    return {"table": export.table, "cursor": cursor, "watermark": at, "moves": moves}
