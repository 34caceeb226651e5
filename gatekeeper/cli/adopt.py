"""`adopt`."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from gatekeeper.cli.options import ConfigFile, Json
from gatekeeper.model.errors import InputError
from gatekeeper.model.tables import Dialect


def adopt(
    source: Annotated[
        str, typer.Option(help="The first part of the tables' ids: Debezium's topic.prefix.")
    ],
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[DUMP]...", help="SQL files, read in order.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(envvar="GATEKEEPER_ADOPT_URL", help="Read this live database.")
    ] = None,
    subjects: Annotated[
        bool, typer.Option("--subjects", help="Read the source's subjects in the registry.")
    ] = False,
    dialect: Annotated[
        Dialect | None, typer.Option(parser=Dialect, metavar="NAME", help="Of the dump.")
    ] = None,
    database: Annotated[
        str | None, typer.Option(help="The database in the ids, where the input names none.")
    ] = None,
    tables: Annotated[
        list[str] | None, typer.Option("--table", metavar="PATTERN", help="Only these ids.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the ids, and stop.")] = False,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Give tables that have no baseline one, from a dump, a database or registry subjects."""
    from gatekeeper.cli.logs import configure_logs
    from gatekeeper.cli.output import emit_json, styled
    from gatekeeper.config.loading import load_config
    from gatekeeper.contracts.sources import read_text
    from gatekeeper.kafka.clients import require_broker
    from gatekeeper.operations import adoption
    from gatekeeper.registry.connect import open_registry
    from gatekeeper.verdicts.connect import open_verdicts

    if bool(files) + bool(url) + subjects != 1:
        raise InputError("give one of: dump files, --url, --subjects")
    configure_logs(logging.WARNING)
    settings = load_config(config)
    if source in settings.sources:
        database = database or settings.sources[source].database
    if url:
        found = adoption.from_database(url, source, database)
    elif subjects:
        topics = require_broker(settings).topics if settings.kafka else ()
        with open_registry(settings) as registry:
            found = adoption.from_subjects(registry, source, database, topics)
    elif dialect is None:
        raise InputError(f"a dump needs --dialect: {', '.join(Dialect)}")
    else:
        scripts = {str(file): read_text(file) for file in files or ()}
        found = adoption.from_dump(
            scripts, dialect, source, database, lower_case=source in settings.lower_case
        )
    sightings = adoption.chosen(found, settings, tables or ())
    if not (sightings or found.skipped):
        raise InputError(f"found no table of {source} to adopt")

    with closing(open_verdicts(settings)) as store:
        if dry_run:
            adopted = {each.table for each in sightings if not store.verdict(each.table)}
        else:
            adopted = set(adoption.adopt(store, source, sightings))
    kept = sorted({each.table for each in sightings} - adopted)
    if json:
        result = {"adopted": sorted(adopted), "kept": kept, "skipped": found.skipped}
        emit_json({"ok": not found.skipped, "dry_run": dry_run, **result})
    else:
        verb = "would adopt" if dry_run else "adopted"
        for table in sorted(adopted):
            typer.echo(f"{styled(verb, 'green')} {styled(table)}")
        for name, cause in found.skipped.items():
            typer.echo(f"{styled('skipped', 'red')} {styled(f'{name}: {cause}')}")
        typer.echo(
            f"{verb} {len(adopted)}; {len(kept)} had a baseline; skipped {len(found.skipped)}"
        )
    raise typer.Exit(1 if found.skipped else 0)
